/** Adds the chunks of Chat Completions up to a completion. */

import { isRecord } from '../../internal.js'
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
    else if (isRecord(value) && depth < 2) merged.set(key, extend(isRecord(before) ? before : {}, value, depth + 1))
    else merged.set(key, Array.isArray(value) ? value.slice() : (value ?? before ?? value))
  }
  return Object.fromEntries(merged)
}

export class ChatReader implements StreamReader {
  id = ''
  finished = false
  private readonly read: FieldReader
  private head: Fields = {}
  private choice: Fields = { index: 0, finish_reason: null }
  private message: Fields = {}
  private text: string | null = null
  private readonly calls: OpenCall[] = []
  private readonly byId = new Map<string, OpenCall>()
  private readonly byIndex = new Map<unknown, OpenCall>()
  private latest: OpenCall | undefined

  constructor(endpoint: Endpoint) {
    this.read = inReply(endpoint)
  }

  add({ choices, obfuscation, ...head }: Fields): string {
    const { read } = this
    this.id ||= read.string(head.id ?? '', 'id')
    this.head = { ...this.head, ...head, usage: head.usage ?? this.head.usage }
    const first = read.records(choices ?? [], 'choices').find(({ index }) => !index)
    if (first === undefined) return ''
    const { delta, finish_reason, logprobs, ...others } = first
    this.choice = { ...(logprobs === undefined ? this.choice : extend(this.choice, { logprobs })), ...others }
    if (finish_reason) {
      this.choice.finish_reason = finish_reason
      this.finished = true
    }
    const { content, tool_calls, role, ...rest } = read.record(delta ?? {}, 'choices[0].delta')
    for (const _ in rest) {
      this.message = extend(this.message, rest)
      break
    }
    for (const piece of read.records(tool_calls ?? [], 'choices[0].delta.tool_calls')) this.addToCall(piece)
    const text = read.string(content ?? '', 'choices[0].delta.content')
    if (content != null) this.text = (this.text ?? '') + text
    return text + read.string(rest.refusal ?? '', 'choices[0].delta.refusal')
  }

  whole(): Fields {
    const message: Fields = { role: 'assistant', content: this.text, refusal: null, ...this.message }
    if (this.calls.length > 0) {
      message.tool_calls = this.calls.map(({ id, name, json, rest }) =>
        rest.type === 'custom'
          ? { id, ...rest, custom: { name, input: json } }
          : { id, ...rest, function: { name, arguments: json } },
      )
    }
    const { usage, ...head } = this.head
    const choices = [{ logprobs: null, ...this.choice, message }]
    return { ...head, id: this.id, object: 'chat.completion', choices, ...present({ usage }) }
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
