/** Between the items of OpenAI's Responses API and our messages. */

import { Blocks, Data, type Dialect, Marks, Messages, type Piece, type ReadBody } from '../../adapter/index.js'
import type { Message } from '../../index.js'
import { type FieldReader, inRequest, present } from '../clients/fields.js'
import { inlineOf, isImage, urlOf } from '../clients/media.js'
import { type Endpoint, type Fields, isMedia } from '../clients/protocol.js'
import { isPlainText } from '../clients/route.js'
import { argumentsText, newId, readCall } from '../clients/tool-calls.js'

/** Chat Completions on the same server would not understand these parts. */
const tagOf = (endpoint: Endpoint): string => `${endpoint.tag}/responses`

const opaque = (endpoint: Endpoint, data: Fields): Piece => ({
  part: { type: 'opaque', provider: tagOf(endpoint), data },
})

export const outputText = (text: string): Fields => ({ type: 'output_text', text, annotations: [], logprobs: [] })

/** The content of a user's message, or of a tool's output. */
const contentAt = (endpoint: Endpoint): Dialect<Fields> => ({
  read(block) {
    if (typeof block.text === 'string') return { text: block.text, rest: Data.restOf(block, 'text') }
    const field = ['image_url', 'file_data', 'file_url'].find((key) => typeof block[key] === 'string')
    if (field === undefined) return opaque(endpoint, block)
    const part = Blocks.mediaAt(block[field] as string, field === 'image_url' ? 'image' : 'file')
    return { part: present({ ...part, filename: block.filename as string }), rest: Data.restOf(block, field) }
  },
  text: (text, template) => ({ type: 'input_text', ...template, text }),
  call: (call) => itemsAt(endpoint, inRequest).call(call),
  part(part) {
    if (!isMedia(part))
      return part.type === 'opaque' && part.provider === tagOf(endpoint) ? (part.data as Fields) : undefined
    const inline = inlineOf(part)
    if (isImage(part, inline)) return { type: 'input_image', image_url: urlOf(part), detail: 'auto' }
    if (inline === undefined) return { type: 'input_file', file_url: part.url }
    return { type: 'input_file', filename: part.filename ?? 'file.pdf', file_data: urlOf(part) }
  },
})

/** What the model says in one turn is several items, which are the blocks of one message. */
export const itemsAt = (endpoint: Endpoint, read: FieldReader): Dialect<Fields> => ({
  read(item) {
    const { type, content } = item
    if (type === 'function_call' || type === 'custom_tool_call') {
      const given = type === 'function_call' ? item.arguments : { input: item.input }
      const call = readCall(read.string(item.call_id, `${type}.call_id`), read.string(item.name, `${type}.name`), given)
      return { call, rest: Data.restOf(item, 'parsed_arguments') }
    }
    if (type === 'reasoning') {
      const texts = [...read.records(item.summary ?? [], 'summary'), ...read.records(content ?? [], 'content')]
      return {
        part: {
          type: 'reasoning',
          text: texts.map(({ text }) => text).join(''),
          provider: tagOf(endpoint),
          data: item,
        },
      }
    }
    if (!isMessage(item) || item.role !== 'assistant') return opaque(endpoint, item)
    if (typeof content === 'string') return { text: content, rest: Data.restOf(item, 'role', 'content') }
    const blocks = read.records(content, 'message.content')
    const text = blocks.map((block) => read.string(block.text ?? block.refusal, 'message.content[].text')).join('')
    return { text, rest: { ...item, content: blocks.map((block) => Data.restOf(block, 'text', 'refusal', 'parsed')) } }
  },
  text(text, template) {
    if (typeof template?.content === 'string') return { ...template, content: text }
    if (template === undefined && read === inRequest) return { role: 'assistant', content: text }
    return {
      id: newId('msg'),
      type: 'message',
      role: 'assistant',
      status: 'completed',
      ...template,
      content: [outputText(text)],
    }
  },
  call(call, template) {
    const item = { ...Data.restOf(template ?? {}, 'parsed_arguments'), call_id: call.id, name: call.name }
    if (template?.type === 'custom_tool_call') return { ...item, input: call.arguments.input }
    // An item that is sent may go without an id, but the SDK refuses a streamed one that has none.
    const id = read === inRequest ? undefined : { id: `fc_${call.id}` }
    return { ...id, type: 'function_call', ...item, arguments: argumentsText(call) }
  },
  part(part) {
    if (isMedia(part) || part.provider !== tagOf(endpoint)) return undefined
    const item = part.data as Fields
    if (part.type === 'opaque' || (this.read(item).part as typeof part).text === part.text) return item
    return { ...Data.restOf(item, 'content'), summary: [{ type: 'summary_text', text: part.text }] }
  },
})

/** What a message was read from: an item, the items of the model's turn, or the request's `instructions`. */
export type SourceItems = Fields | Fields[] | 'instructions'

const isResult = ({ type, output }: Fields): boolean =>
  type === 'function_call_output' ||
  type === 'custom_tool_call_output' ||
  (typeof output === 'string' && /_output$/.test(String(type)))

/** Some other items have a role too, such as `additional_tools`. */
const isMessage = ({ type, role }: Fields): boolean => role !== undefined && (type ?? 'message') === 'message'

function readContent(endpoint: Endpoint, content: unknown, path: string): ReadBody {
  if (typeof content === 'string') return { content }
  return Blocks.read(contentAt(endpoint), inRequest.records(content, path), '\n')
}

export function readInput({ instructions, input }: Fields, endpoint: Endpoint): Message[] {
  const messages: Message[] = []
  if (instructions != null)
    messages.push(Messages.plain('system', inRequest.string(instructions, 'instructions'), 'instructions'))
  const items = typeof input === 'string' ? [{ role: 'user', content: input }] : inRequest.records(input ?? [], 'input')
  const dialect = itemsAt(endpoint, inRequest)
  const isOfTurn = (item: Fields | undefined): boolean =>
    item !== undefined && (isMessage(item) ? item.role === 'assistant' : !isResult(item))
  for (let at = 0; at < items.length; at++) {
    const item = items[at] as Fields
    const { role } = item
    if (isPlainText(item) && (role === 'user' || (role === 'assistant' && !isOfTurn(items[at + 1])))) {
      messages.push(Messages.plain(role, item.content, item))
    } else if (isOfTurn(item)) {
      const turn = [item]
      while (isOfTurn(items[at + 1])) turn.push(items[++at] as Fields)
      messages.push(Messages.from('assistant', Blocks.read(dialect, turn, '\n'), turn))
    } else if (role === undefined) {
      const body = readContent(endpoint, item.output, `input[${at}].output`)
      messages.push(
        Messages.result((item.call_id ?? item.id) as string, false, body, item, Data.restOf(item, 'output')),
      )
    } else {
      const body = readContent(endpoint, item.content, `input[${at}].content`)
      messages.push(
        Messages.from(role === 'developer' ? 'system' : (role as 'user'), body, item, Data.restOf(item, 'content')),
      )
    }
  }
  return messages
}

/** The `instructions` and `input` of a request, as they are written. */
export class Input {
  instructions: string | undefined
  readonly input: Fields[] = []
  private readonly endpoint: Endpoint

  constructor(endpoint: Endpoint) {
    this.endpoint = endpoint
  }

  add(message: Message, origin: SourceItems | undefined, changed: boolean): void {
    const { role, content } = message
    const isFirst = this.instructions === undefined && this.input.length === 0
    const template = origin === undefined || origin === 'instructions' ? undefined : [origin].flat()
    if (role === 'system' && template === undefined && isFirst) this.instructions = content
    else if (template !== undefined && !changed) this.input.push(...template)
    else if (role === 'assistant')
      this.input.push(...Blocks.write(itemsAt(this.endpoint, inRequest), message, template, '\n'))
    else if (role !== 'tool')
      this.input.push({ role, ...template?.[0], content: this.contentOf(message, template?.[0]?.content) })
    else {
      // The protocol has no field for a failure.
      const result = message.isError ? { ...message, content: `Error: ${content}` } : message
      const item = template?.[0] ?? { type: 'function_call_output' }
      const id = 'call_id' in item || template === undefined ? { call_id: message.toolCallId } : {}
      this.input.push({ ...item, ...id, output: this.contentOf(result, template?.[0]?.output) })
    }
  }

  /** `instructions` has no place for a mark, nor has the output of a tool that the vendor defines. */
  markLast(fields: Fields): void {
    const item = this.input.at(-1) ?? {}
    const field = item.type === 'function_call_output' ? 'output' : 'content'
    const blocks = Marks.onContent(item[field], fields, 'input_text')
    if (blocks !== undefined) this.input[this.input.length - 1] = { ...item, [field]: blocks }
  }

  private contentOf({ content, parts }: Message, before: unknown): string | Fields[] {
    if (!Array.isArray(before) && parts === undefined) return content
    return Blocks.write(contentAt(this.endpoint), { content, parts }, Array.isArray(before) ? before : [], '\n')
  }
}
