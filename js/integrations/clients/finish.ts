/** Between the vendors' reasons for ending a reply and ours. */

import type { FinishReason, Usage } from '../../index.js'
import { failedReply } from './exchange.js'
import { inReply } from './fields.js'
import type { Endpoint } from './protocol.js'

/** Such as OpenRouter's `error`, Z.ai's `network_error`, Gemini's `MALFORMED_FUNCTION_CALL` and DeepSeek's `insufficient_system_resource`. */
const FAILURE = /error|fail|malformed|insufficient|abort|cancel/i

export class FinishReasons {
  private readonly path: string
  private readonly ours: Map<unknown, FinishReason>

  /** The first of the vendor's words for a reason is the one that is written for it. */
  constructor(path: string, words: Record<string, FinishReason>) {
    this.path = path
    this.ours = new Map(Object.entries(words))
  }

  /** A word that names a failure throws. Any other that is not known is an `'error'`, which is given but never cached. */
  read(endpoint: Endpoint, word: unknown, hasCalls: boolean, usage: Usage | undefined): FinishReason {
    const known = word ? this.ours.get(String(word).toLowerCase()) : endpoint.unfinished
    if (known === undefined && !word)
      throw inReply(endpoint).wrong(this.path, 'a finish reason (or set `lenient: true`)', word)
    if (this.isFailure(word)) {
      const error = { type: 'server_error', message: `its reply ended with "${word}"`, finish_reason: word }
      throw failedReply(endpoint, error, usage)
    }
    // Gemini says "stop" after tool calls, and some servers say "tool_calls" after none.
    if (known === 'stop' || known === 'tool_calls') return hasCalls ? 'tool_calls' : 'stop'
    return known ?? 'error'
  }

  isFailure(word: unknown): boolean {
    return typeof word === 'string' && FAILURE.test(word)
  }

  write(reason: FinishReason): unknown {
    return [...this.ours].find(([, ours]) => ours === reason)?.[0] ?? reason
  }
}
