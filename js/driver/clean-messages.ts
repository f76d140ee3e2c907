/** Spares redaction the messages in which it found nothing at a conversation's last step. */

import { copy, equalsCopy } from '../data.js'
import type { Message } from '../types.js'

type Scanned = Pick<Message, 'content' | 'toolCalls'> & { native?: unknown }

export class CleanMessages {
  /** The engine's digest of the values that were looked for in them. */
  sought = ''
  /** Copies by place, so that an edit in place cannot make one stale. */
  private readonly copies: (Scanned | undefined)[] = []

  /** Parts may hold bytes, which a copy shares. */
  has(message: Message & Scanned, at: number): boolean {
    const twin = this.copies[at]
    return (
      twin?.content === message.content &&
      message.parts === undefined &&
      equalsCopy(message.toolCalls, twin.toolCalls) &&
      equalsCopy(message.native, twin.native)
    )
  }

  note(message: Message & Scanned, at: number, isClean: boolean): void {
    const { content, toolCalls, native } = message
    this.copies[at] = isClean ? { content, toolCalls: copy(toolCalls), native: copy(native) } : undefined
  }

  /** Forgets the places past the conversation's end. */
  fit(length: number): void {
    this.copies.length = length
  }
}
