/** The items of the OpenAI Agents SDK, and the content of its user messages. */

import type { AssistantMessageItem, FunctionCallItem, AgentInputItem as Item, UserMessageItem } from '@openai/agents'
import { Blocks, type Body, Data, type Dialect, Tools } from '../../adapter/index.js'

export const NAME = 'openai-agents'

export type Content = Exclude<UserMessageItem['content'], string>[number]

const opaque = (data: object) => ({ part: { type: 'opaque', provider: NAME, data: Data.restOf(data) } as const })

export const CONTENT: Dialect<Content> = {
  read(block) {
    if (block.type === 'input_text') return { text: block.text, rest: Data.restOf(block, 'type', 'text') }
    if (block.type === 'input_image' && typeof block.image === 'string') {
      return { part: Blocks.mediaAt(block.image, 'image'), rest: Data.restOf(block, 'type', 'image') }
    }
    if (block.type !== 'input_file' || typeof block.file !== 'string') return opaque(block)
    const part = { ...Blocks.mediaAt(block.file, 'file'), ...(block.filename && { filename: block.filename }) }
    return { part, rest: Data.restOf(block, 'type', 'file', 'filename') }
  },
  text: (text, template) => ({ ...template, type: 'input_text', text }),
  call: () => ({ type: 'input_text', text: '' }),
  part(part) {
    if (part.type === 'image') return { type: 'input_image', image: Blocks.urlOf(part) }
    if (part.type === 'file') return { type: 'input_file', file: Blocks.urlOf(part), filename: part.filename }
    return part.type === 'opaque' && part.provider === NAME ? (part.data as Content) : undefined
  },
}

const isAnswer = (item: Item): item is AssistantMessageItem => 'role' in item && item.role === 'assistant'

/** The text of an answer that holds nothing else. */
export function plainText(item: Item): string | undefined {
  if (!isAnswer(item) || item.content.length !== 1 || item.status !== 'completed') return undefined
  const block = item.content[0]
  const extra = item.id ?? item.phase ?? item.providerData ?? block?.providerData
  return block?.type === 'output_text' && extra === undefined ? block.text : undefined
}

/** What the model says in one turn is several items, which are the blocks of one message. */
export const ITEMS: Dialect<Item> = {
  read(item) {
    if (item.type === 'function_call') {
      const call = Tools.parseCall(item.callId, item.name, item.arguments)
      // The arguments count as they were written, because parsing rounds large numbers.
      return { call, rest: Data.restOf(item, 'type', 'callId', 'name') }
    }
    if (item.type === 'reasoning') {
      const text = [...item.content, ...(item.rawContent ?? [])].map((each) => each.text).join('')
      return { part: { type: 'reasoning', text, provider: NAME, data: Data.restOf(item) } }
    }
    if (!isAnswer(item) || !item.content.some(({ type }) => type === 'output_text')) return opaque(item)
    let text = ''
    const content = item.content.map((block) => {
      if (block.type !== 'output_text') return block
      text += block.text
      return block.providerData
    })
    const { id, phase, providerData, status } = item
    return { text, rest: [id, phase, providerData, status, content] }
  },
  text(text, template) {
    const old = template as AssistantMessageItem | undefined
    const others = old?.content.filter(({ type }) => type !== 'output_text') ?? []
    const content = [{ type: 'output_text', text } as const, ...others]
    return { type: 'message', role: 'assistant', status: 'completed', ...old, content }
  },
  call(call, template) {
    const { id, name } = call
    const old = template as FunctionCallItem | undefined
    const providerData = old?.providerData && Data.restOf(old.providerData, 'function')
    return {
      type: 'function_call',
      status: 'completed',
      ...old,
      callId: id,
      name,
      arguments: Tools.argumentsJson(call),
      providerData,
    }
  },
  part(part) {
    if (part.type !== 'reasoning' && part.type !== 'opaque') return undefined
    if (part.provider !== NAME) return undefined
    const item = part.data as Item
    if (part.type === 'opaque' || (ITEMS.read(item).part as typeof part).text === part.text) return item
    return { ...item, content: [{ type: 'input_text', text: part.text }], rawContent: undefined } as Item
  },
}

/** Chat Completions leaves a second copy of the tool calls with the text. */
export function writeItems(body: Body, template?: readonly Item[]): Item[] {
  return Blocks.write(ITEMS, body, template).map((item) => {
    if (!isAnswer(item)) return item
    const content = item.content.map((block) =>
      block.providerData?.tool_calls
        ? { ...block, providerData: Data.restOf(block.providerData, 'tool_calls') }
        : block,
    )
    return { ...item, content }
  })
}
