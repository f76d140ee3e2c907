/** Between the vendors' reasons for ending a reply and ours. */

import type { FinishReason } from '../../internal.js'
import { inReply } from './fields.js'
import type { Endpoint } from './protocol.js'

export class FinishReasons {
  private readonly path: string
  private readonly ours: Map<unknown, FinishReason>

  /** The first of the vendor's words for a reason is the one that is written for it. */
  constructor(path: string, words: Record<string, FinishReason>) {
    this.path = path
    this.ours = new Map(Object.entries(words))
  }

  /** A word that is not known is an `'error'`, so that such a reply is never cached. */
  read(endpoint: Endpoint, word: unknown, hasCalls: boolean): FinishReason {
    const reason = word ? (this.ours.get(word) ?? 'error') : endpoint.unfinished
    if (reason === undefined) throw inReply(endpoint).wrong(this.path, 'a finish reason (or set `lenient: true`)', word)
    // Gemini says "stop" after tool calls.
    return reason === 'stop' && hasCalls ? 'tool_calls' : reason
  }

  write(reason: FinishReason): unknown {
    return [...this.ours].find(([, ours]) => ours === reason)?.[0] ?? reason
  }
}
