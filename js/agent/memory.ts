/** Sends as much of a long history as its limits allow. src/context/window.rs chooses, from an outline of it. */

import type { NativeOutline } from '../binding.js'
import { measure } from '../driver/request-size.js'
import { native } from '../native.js'
import type { Message, ToolCall } from '../types.js'

export interface MemoryOptions {
  /** System messages count. */
  maxMessages?: number
  /** By estimate, without the tools' definitions. */
  maxTokens?: number
}

/** A history keeps only a tool's name, so that is how a loaded skill is known, whatever bridge or server it came by. */
export const SKILL_TOOL = 'use_skill'

const NOTICE = '[Left out to save space.]'

const finite = (limit: number | undefined): number | undefined => limit && Math.min(limit, Number.MAX_SAFE_INTEGER)

/** One run's memory. Each message is measured once. */
export class Memory {
  private readonly outline: NativeOutline
  private readonly measured: Message[] = []
  private readonly contents: string[] = []
  /** A number for each page of each skill that has been loaded. */
  private readonly skills = new Map<string, number>()
  private readonly calls = new Map<string | undefined, ToolCall>()

  constructor({ maxMessages, maxTokens }: MemoryOptions) {
    const limits = { maxMessages: finite(maxMessages), maxTokens: finite(maxTokens) }
    this.outline = new native.NativeOutline(JSON.stringify(limits))
  }

  trim(messages: Message[]): Message[] {
    this.update(messages)
    const choices = this.outline.choose(messages.length)
    const sent: Message[] = []
    for (let at = 0; at < messages.length; at++) {
      if (choices[at] === 'o') continue
      const message = messages[at] as Message
      sent.push(choices[at] === 's' ? message : noticeFor(message))
    }
    return sent
  }

  private update(messages: Message[]): void {
    const { measured, contents } = this
    let at = 0
    while (at < messages.length && messages[at] === measured[at] && messages[at]?.content === contents[at]) at++
    measured.length = contents.length = at
    for (const message of messages.slice(at)) {
      for (const call of message.toolCalls ?? []) this.calls.set(call.id, call)
      const { textTokens, attachments } = measure({ messages: [message] })
      this.outline.set(at++, message.role, textTokens, attachments, this.skillIn(message))
      measured.push(message)
      contents.push(message.content)
    }
  }

  private skillIn({ role, toolCallId, isError }: Message): number | undefined {
    const call = role === 'tool' && !isError ? this.calls.get(toolCallId) : undefined
    if (call?.name !== SKILL_TOOL || call.arguments?.file) return undefined
    const page = JSON.stringify([call.arguments?.skillName, call.arguments?.offset, call.arguments?.skipBytes])
    if (!this.skills.has(page)) this.skills.set(page, this.skills.size)
    return this.skills.get(page)
  }
}

const noticeFor = ({ role, toolCallId }: Message): Message =>
  role === 'tool' ? { role, content: NOTICE, toolCallId } : { role, content: NOTICE }
