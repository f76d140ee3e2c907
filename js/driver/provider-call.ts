/** A task that calls the provider, streamed or not. */

import { native } from '../native.js'
import type { Draft } from '../pipeline/draft.js'
import type { Plan } from '../pipeline/plan.js'
import { invalidReply } from '../pipeline/shapes.js'
import type { Progress, ProviderEffects, Reply } from '../protocol.js'
import type { Feed } from '../stream/feed.js'
import type { Outlet } from '../stream/outlet.js'
import type {
  AttemptOptions,
  CallOptions,
  CompletionRequest,
  CompletionResponse,
  Provider,
  StreamChunk,
  Usage,
} from '../types.js'
import type { Later } from '../wire.js'
import { enclosingCall, withinAttempt } from './nesting.js'
import { RequestCall } from './request-call.js'
import { textOf } from './request-size.js'
import { RESEND, type Resend, type ResendOptions } from './resend.js'
import { NO_PROGRESS, type Task } from './task.js'

/** What a model call and the tasks that its layers start share. */
export interface Setting {
  plan: Plan
  provider: Provider
  draft: Draft
  /** Gives the request its last form, after the hooks. */
  mend?: (request: CompletionRequest) => CompletionRequest
  /** Objects that outlive the call, one for each message, by which the cache remembers digests. */
  anchors?: readonly object[]
  outlet?: Outlet
  /** Set if the reply's tool calls go to a loop that does not know which tools were offered. */
  disarms?: boolean
  /** Set if the request is still the caller's own, who may go on to change it. */
  isBorrowed?: boolean
  /** The principal that `wrapRequest` layers have passed on. */
  innerPrincipal?: string | undefined
  /** The providers that a pool or `wrapAttempt` layers have brought. */
  chosen?: Provider[]
  /** Who wants the headers of each provider's response. */
  listeners?: Map<Provider, AttemptOptions['onHeaders']>
  /** A pool's member as a provider that gets the request in the framework's own form, if it can. */
  nativeMember?: (member: object) => Provider | undefined
  /** Names a setting that restricts the request, if `other` would not get it. */
  droppedBy?: (other: object, isPooled: boolean) => string | undefined
  /** Gets the tokens of the model calls that built-ins make for this one. */
  onUsage?: (usage: Usage) => void
}

export abstract class ProviderCall extends RequestCall<CompletionResponse> implements ProviderEffects {
  abstract readonly setting: Setting
  /** The stream that this call reads: its own, or its leader's. */
  abstract feed: Feed | undefined
  abstract ownFeed(): Feed
  /** Whether the caller's own signal is the only way to cancel an attempt. Another signal costs microseconds. */
  protected abstract get sharesSignal(): boolean
  private resend: Resend | undefined

  providerAt(id: number): Provider {
    const { provider, plan, chosen } = this.setting
    return id === 0
      ? provider
      : ((plan.alternatives[id - 1] ?? chosen?.[id - 1 - plan.alternatives.length]) as Provider)
  }

  /** The engine's name for a provider, which it gets on first use. */
  idOf(provider: Provider): number {
    const { setting } = this
    setting.chosen ??= []
    const known = [setting.provider, ...setting.plan.alternatives, ...setting.chosen]
    if (known.includes(provider)) return known.indexOf(provider)
    setting.chosen.push(provider)
    return known.length
  }

  callProvider(id: number): Later<Reply> {
    const provider = this.providerAt(id)
    const { mend, outlet, draft } = this.setting
    this.provider = draft.provider = provider
    this.feed?.begin()
    this.willWait()
    const controller = this.sharesSignal ? undefined : new AbortController()
    const { principal, metadata } = this
    const options: ResendOptions = { signal: controller?.signal ?? this.signals?.[0], principal, metadata }
    // A pool round this list may learn only of the provider that it takes the list for.
    const onHeaders = this.plan.reroutes ? this.setting.listeners?.get(provider) : draft.options.onHeaders
    if (onHeaders !== undefined) options.onHeaders = onHeaders
    if (this.plan.order.gatesRequests) {
      this.resend ??= { isWanted: false, findings: undefined }
      options[RESEND] = this.resend
    }
    const request = mend?.(this.request) ?? this.request
    if (controller !== undefined) {
      this.cancel = (reason) => {
        this.feed?.reset()
        controller.abort(reason)
      }
    }
    if (outlet === undefined || provider.stream === undefined) {
      const whole = request.stream ? { ...request, stream: false } : request
      return this.whenDone(
        Promise.resolve(this.attempting(options, () => provider.complete(whole, options))),
        this.takeAttempt,
      )
    }
    const stream = this.attempting(options, () => provider.stream?.(request, options))
    if (typeof stream?.[Symbol.asyncIterator] !== 'function') {
      throw invalidReply(provider, '`stream` must return an async iterable')
    }
    const chunks = this.plan.order.tracksNesting ? this.enclosed(options, stream) : stream
    return this.whenDone(this.ownFeed().pump(provider, chunks), this.takeAttempt)
  }

  takeResend(): boolean {
    if (!this.resend?.isWanted) return false
    this.resend.isWanted = false
    return true
  }

  protected override enclosing(): Task<unknown> | undefined {
    return this.plan.order.tracksNesting ? enclosingCall(this.setting.draft.options) : undefined
  }

  protected override progress(): Progress {
    const { feed } = this
    if (feed === undefined) return NO_PROGRESS
    const { delivered, silenceMs, readerMs, received } = feed
    if (received === undefined || !this.plan.order.readsUsage) return { delivered, silenceMs, readerMs, halted: false }
    const generatedTokens = (received.begun ? native.estimateTokens(textOf(received.reply)) : 0) + received.unseen
    return { delivered, silenceMs, readerMs, generatedTokens, halted: false }
  }

  private attempting<T>(options: CallOptions, work: () => T): T {
    return this.plan.order.tracksNesting ? withinAttempt(this, this.plan, options, work) : work()
  }

  /** A generator starts its work at the first pull. What the readers then do is no part of the attempt. */
  private enclosed(options: CallOptions, stream: AsyncIterable<StreamChunk>): AsyncIterable<StreamChunk> {
    const iterator = stream[Symbol.asyncIterator]()
    let isFirst = true
    const next = (): Promise<IteratorResult<StreamChunk>> => {
      if (!isFirst) return iterator.next()
      isFirst = false
      return this.attempting(options, () => iterator.next())
    }
    return { [Symbol.asyncIterator]: () => ({ next, return: iterator.return?.bind(iterator) }) }
  }

  private takeAttempt(given: CompletionResponse): Reply {
    const reply = this.takeReply(given)
    const { model } = this.provider
    if (given.model === undefined && model !== undefined) this.reply = { ...given, model }
    return reply
  }
}
