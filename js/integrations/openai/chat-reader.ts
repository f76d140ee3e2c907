/** Adds the chunks of Chat Completions up to a completion. */

import { Data } from '../../adapter/index.js'
import { throwIfFailed } from '../clients/exchange.js'
import { type FieldReader, inReply, present } from '../clients/fields.js'
import type { Endpoint, Fields, StreamReader } from '../clients/protocol.js'

interface OpenCall {
  id: string
  name: string
  /** Some servers send the arguments parsed. */
  json: unknown
  rest: Fields
}

/** Adds a fragment to what came before it. Text and lists grow, but a name is only ever repeated. */
function extend(target: Fields, fragment: Fields, depth = 0): Fields {
  const merged = new Map(Object.entries(target))
  for (const [key, value] of Object.entries(fragment)) {
    const before = merged.get(key)
    if (typeof before === 'string' && typeof value === 'string' && key !== 'role' && key !== 'id') {
      merged.set(key, before + value)
    } else if (Array.isArray(before) && Array.isArray(value)) for (const item of value) before.push(item)
    else if (Data.isRecord(value) && depth < 2)
      merged.set(key, extend(Data.isRecord(before) ? before : {}, value, depth + 1))
    else merged.set(key, Array.isArray(value) ? value.slice() : (value ?? before ?? value))
  }
  return Object.fromEntries(merged)
}

/** The field that grows, in the blocks and reasoning details that are streamed in pieces. */
const GROWS = new Map<unknown, string>([
  ['text', 'text'],
  ['thinking', 'thinking'],
  ['reasoning.text', 'text'],
  ['reasoning.summary', 'summary'],
])

/** Adds pieces to a list, so that it ends as the server would have sent it whole. */
function addPieces(list: Fields[], pieces: Fields[], depth = 0): Fields[] {
  for (const piece of pieces) {
    const last = list.at(-1)
    const field = GROWS.get(piece.type)
    const isNext =
      field === undefined ||
      last === undefined ||
      last.type !== piece.type ||
      last.index !== piece.index ||
      last.signature
    if (isNext) list.push({ ...piece })
    if (field === undefined) continue
    const open = list.at(-1) as Fields
    const [before, added] = [isNext ? undefined : open[field], piece[field] ?? undefined]
    if (!isNext) Object.assign(open, present(piece))
    if (Array.isArray(added) && depth === 0)
      open[field] = addPieces(Array.isArray(before) ? before : [], added.filter(Data.isRecord), 1)
    else if (typeof before === 'string' && typeof added === 'string') open[field] = before + added
  }
  return list
}

export class ChatReader implements StreamReader {
  id = ''
  model: string | undefined
  finished = false
  private readonly endpoint: Endpoint
  private readonly read: FieldReader
  private head: Fields = {}
  private choice: Fields = { index: 0, finish_reason: null }
  private message: Fields = {}
  private text: string | null = null
  /** In place of `text`, once the server has sent content as a list of blocks. */
  private blocks: Fields[] | undefined
  private readonly calls: OpenCall[] = []
  private readonly byId = new Map<string, OpenCall>()
  private readonly byIndex = new Map<unknown, OpenCall>()
  private latest: OpenCall | undefined

  constructor(endpoint: Endpoint) {
    this.endpoint = endpoint
    this.read = inReply(endpoint)
  }

  add({ choices, obfuscation, ...head }: Fields): string {
    const { read } = this
    this.id ||= read.string(head.id ?? '', 'id')
    if (typeof head.model === 'string' && head.model !== '') this.model = head.model
    const first = read.records(choices ?? [], 'choices').find(({ index }) => !index)
    // Moonshot puts the usage in the choice, and Groq in a field of its own.
    const usage = head.usage ?? first?.usage ?? (head.x_groq as Fields | null | undefined)?.usage ?? this.head.usage
    this.head = { ...this.head, ...head, usage }
    if (first === undefined) return ''
    throwIfFailed(this.endpoint, first)
    const { delta, finish_reason, logprobs, usage: _usage, ...others } = first
    this.choice = { ...(logprobs === undefined ? this.choice : extend(this.choice, { logprobs })), ...others }
    if (finish_reason) {
      this.choice.finish_reason = finish_reason
      this.finished = true
    }
    const {
      content,
      tool_calls,
      role,
      reasoning_details: details,
      ...rest
    } = read.record(delta ?? {}, 'choices[0].delta')
    if (details != null) {
      const pieces = read.records(details, 'choices[0].delta.reasoning_details')
      this.message.reasoning_details = addPieces((this.message.reasoning_details ?? []) as Fields[], pieces)
    }
    for (const _ in rest) {
      this.message = extend(this.message, rest)
      break
    }
    for (const piece of read.records(tool_calls ?? [], 'choices[0].delta.tool_calls')) this.addToCall(piece)
    return this.addContent(content) + read.string(rest.refusal ?? '', 'choices[0].delta.refusal')
  }

  whole(): Fields {
    const message: Fields = { role: 'assistant', content: this.blocks ?? this.text, refusal: null, ...this.message }
    if (this.calls.length > 0) {
      message.tool_calls = this.calls.map(({ id, name, json, rest }) =>
        rest.type === 'custom'
          ? { id, ...rest, custom: { name, input: json } }
          : { id, ...rest, function: { name, arguments: json } },
      )
    }
    const { usage, ...head } = this.head
    const choices = [{ logprobs: null, ...this.choice, message }]
    return { ...head, id: this.id, object: 'chat.completion', choices, ...present({ usage, model: this.model }) }
  }

  private addContent(content: unknown): string {
    const path = 'choices[0].delta.content'
    if (content == null) return ''
    if (Array.isArray(content)) {
      const blocks = this.read.records(content, path)
      this.blocks = addPieces(this.blocks ?? (this.text ? [{ type: 'text', text: this.text }] : []), blocks)
      return blocks.map(({ type, text }) => (type === 'text' ? this.read.string(text, `${path}[].text`) : '')).join('')
    }
    const text = this.read.string(content, path)
    if (this.blocks === undefined) this.text = (this.text ?? '') + text
    else if (text !== '') addPieces(this.blocks, [{ type: 'text', text }])
    return text
  }

  private addToCall({ index, id: givenId, function: called, custom, ...rest }: Fields): void {
    const path = 'choices[0].delta.tool_calls[]'
    const piece = this.read.record(called ?? custom ?? {}, `${path}.function`)
    const id = this.read.string(givenId ?? '', `${path}.id`)
    const name = this.read.string(piece.name ?? '', `${path}.function.name`)
    let call = this.find(id, index, name)
    if (call === undefined) {
      call = { id, name: '', json: '', rest: {} }
      this.calls.push(call)
    }
    call.id ||= id
    call.name ||= name
    call.rest = { ...call.rest, ...present(rest) }
    const json = piece.arguments ?? piece.input ?? ''
    if (json !== '') call.json = typeof json === 'string' && typeof call.json === 'string' ? call.json + json : json
    if (id !== '') this.byId.set(id, call)
    if (index != null) this.byIndex.set(index, call)
    this.latest = call
  }

  /**
   * Compatible servers leave out `index`, or give every call index 0, or leave out ids. So a new id opens a call;
   * otherwise the index counts; otherwise the latest call.
   */
  private find(id: string, index: unknown, name: string): OpenCall | undefined {
    const placed = index == null ? this.latest : this.byIndex.get(index)
    if (id !== '') {
      // A server that gives every call the same id tells them apart by index.
      if (placed?.id === id || (placed === undefined && index != null && name !== '')) return placed
      return this.byId.get(id) ?? (placed?.id === '' && placed.name === '' ? placed : undefined)
    }
    // With no id to go by, a name after whole arguments starts the next call.
    const isNext = name !== '' && Boolean(placed?.name) && (name !== placed?.name || isWhole(placed.json))
    return isNext ? undefined : placed
  }
}

function isWhole(json: unknown): boolean {
  if (typeof json !== 'string') return true
  if (!json.trimEnd().endsWith('}')) return false
  try {
    JSON.parse(json)
    return true
  } catch {
    return false
  }
}
