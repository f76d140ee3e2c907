/** An agent's `memory`: the context engine, with the limits and strategies of an agent's options. */

import { Conversation } from '../builtins/context/conversation.js'
import { contextEngine } from '../builtins/context/index.js'
import { anInteger, checkOptions, oneOf } from '../options.js'
import type { Middleware } from '../pipeline/middleware.js'
import type { Store } from '../stores/store.js'
import type { Message, Provider } from '../types.js'

export interface MemoryOptions {
  /** System messages count. */
  maxMessages?: number
  /** By estimate. Only with `'summarize'` do the tools' definitions and the reply count. */
  maxTokens?: number
  /**
   * `'sliding-window'` (the default) and `'trim-oldest'` both leave the oldest steps out. `'summarize'` is
   * `createContextMiddleware` with the agent's provider as its summariser.
   */
  strategy?: 'sliding-window' | 'trim-oldest' | 'summarize'
}

const RULES = {
  maxMessages: anInteger(1),
  maxTokens: anInteger(1),
  strategy: oneOf('sliding-window', 'trim-oldest', 'summarize'),
}

/** What `memory` adds to an agent's list. Beside a window, that only keeps a request within the model's own. */
export function memoryMiddleware(memory: MemoryOptions, provider: Provider, store: Store | undefined): Middleware {
  checkOptions('Agent: `memory`', memory, RULES)
  const { strategy, ...limits } = memory
  return strategy === 'summarize'
    ? contextEngine({ ...limits, summarize: provider, store }, true)
    : contextEngine({}, false)
}

const NOTICE = '[Left out to save space.]'

const finite = (limit: number | undefined): number | undefined => limit && Math.min(limit, Number.MAX_SAFE_INTEGER)

/** One run's sliding window. It comes before the hooks, so that what they add is sent. src/context/window.rs chooses. */
export class Window {
  private readonly conversation = new Conversation()
  private readonly limits: string

  constructor({ maxMessages, maxTokens }: MemoryOptions) {
    this.limits = JSON.stringify({ maxMessages: finite(maxMessages), maxTokens: finite(maxTokens) })
  }

  trim(messages: Message[]): Message[] {
    this.conversation.update(messages)
    const choices = this.conversation.outline.window(this.limits)
    const sent: Message[] = []
    for (let at = 0; at < messages.length; at++) {
      if (choices[at] === 'o') continue
      const message = messages[at] as Message
      sent.push(choices[at] === 's' ? message : noticeFor(message))
    }
    return sent
  }
}

const noticeFor = ({ role, toolCallId }: Message): Message =>
  role === 'tool' ? { role, content: NOTICE, toolCallId } : { role, content: NOTICE }
