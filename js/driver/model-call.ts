/** A model call in which the driver calls the provider, streamed or not. */

import { AsyncLocalStorage } from 'node:async_hooks'
import type { Entry } from '../binding.js'
import { copy } from '../data.js'
import { HooklineError } from '../errors.js'
import { native } from '../native.js'
import { type Draft, snapshot } from '../pipeline/draft.js'
import { runLayers } from '../pipeline/hooks.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import { invalidReply } from '../pipeline/shapes.js'
import type { ModelEffects, Progress, Reply } from '../protocol.js'
import { chunksOf } from '../stream/assembly.js'
import { leftEarly, type Sink } from '../stream/channel.js'
import { Feed, type Reader } from '../stream/feed.js'
import { Outlet, type Writer } from '../stream/outlet.js'
import type { CallOptions, CompletionRequest, CompletionResponse, Provider, StreamChunk } from '../types.js'
import type { Later } from '../wire.js'
import { fingerprint } from './fingerprint.js'
import type { Placeholders, Redaction } from './placeholders.js'
import { RequestCall } from './request-call.js'
import { checkSize, textOf } from './request-size.js'
import { NO_PROGRESS, never, type Task } from './task.js'

const { Complete, Stream, InnerComplete, InnerStream, Report } = native.Entry

/** What a model call and the inner calls of its `wrapRequest` layers share. */
export interface Setting {
  plan: Plan
  provider: Provider
  draft: Draft
  /** Gives the request its last form, after the hooks. */
  mend?: (request: CompletionRequest) => CompletionRequest
  /** Objects that outlive the call, one for each message, by which the cache remembers digests. */
  anchors?: readonly object[]
  outlet?: Outlet
  /** Set if the request is still the caller's own, who may go on to change it. */
  isBorrowed?: boolean
}

/** How a leader's call ended. Nothing means that its followers must try for themselves. */
type Landing = { reply: CompletionResponse } | { error: unknown } | undefined

/** The call whose provider is at work. It slows every promise on Node 20, so only lists that ask for it use it. */
const ATTEMPTING = new AsyncLocalStorage<ModelCall>()

const alreadyStreaming = (): HooklineError =>
  new HooklineError('STREAM_ALREADY_STARTED', 'Content has gone out, so the reply cannot be made again or replaced')

export class ModelCall extends RequestCall<CompletionResponse> implements ModelEffects, Reader, Writer {
  provider: Provider
  private readonly setting: Setting
  private current: MiddlewareContext | undefined
  private final: CompletionRequest | undefined
  /** The tools as they were before redaction. These are the ones that run. */
  private tools: CompletionRequest['tools']
  /** The stream that this call reads: its own, or its leader's. */
  private feed: Feed | undefined
  private isFollower = false
  private followers: Set<(landing: Landing) => void> | undefined
  /** What an `onChunk` hook threw. */
  private interruption: { error: unknown } | undefined

  constructor(setting: Setting, entry: Entry = Complete, context?: MiddlewareContext, parent?: ModelCall) {
    super(setting.plan, entry, parent)
    this.setting = setting
    this.provider = setting.draft.provider = setting.provider
    this.current = context
  }

  /** A call whose chunks go to `sink`. Run it with `runStreamed`. */
  static streamed(setting: Setting, sink: Sink<StreamChunk>): ModelCall {
    const { plan } = setting
    const advice = "holds streams back until its hook has seen the whole reply. Set streaming: 'live' or 'hold' on it"
    plan.warn(plan.order.implicitHolders, 'HOOKLINE_STREAM_HELD', advice)
    return new ModelCall({ ...setting, outlet: new Outlet(plan.onChunk, sink) }, Stream)
  }

  async runStreamed(signal: AbortSignal | undefined): Promise<CompletionResponse> {
    const outlet = this.setting.outlet as Outlet
    try {
      const reply = await this.run(signal)
      outlet.close()
      return reply
    } catch (error) {
      if (this.interruption === undefined) throw error
      const report = new ModelCall(this.setting, Report, this.context)
      report.errorId(error)
      return await report.run(undefined)
    } finally {
      outlet.stopped = true
      // A layer may have given up on the call that it let out, which would wait for its reader for ever.
      if (outlet.writer?.stopped === false) outlet.writer.abort(leftEarly())
    }
  }

  /** Made on first use: with built-ins alone, most calls need none. */
  get context(): MiddlewareContext {
    this.current ??= this.setting.draft.open()
    return this.current
  }

  set context(context: MiddlewareContext) {
    this.current = context
  }

  /** A hook may name the principal, but dropping it from a new context does not make the call anonymous. */
  get principal(): string | undefined {
    return this.current?.principal ?? this.setting.draft.options.principal
  }

  get request(): CompletionRequest {
    const { draft } = this.setting
    if (this.final === undefined) {
      const request = this.current === undefined ? draft.source : draft.close(this.current)
      if (this.plan.order.decidesModel) checkSize(request)
      this.final = request
    }
    return this.final
  }

  read(chunk: StreamChunk): boolean {
    if (!this.isLive() || !this.setting.outlet?.claim(this)) return false
    const marked = this.isFollower ? { ...chunk, cached: true } : chunk
    this.setting.outlet.write(this.placeholders?.restoreChunk(marked) ?? marked)
    return true
  }

  wants(nudge: () => void): boolean {
    const { outlet } = this.setting
    return !this.stopped && (outlet?.writer !== this || outlet.wants(nudge))
  }

  interrupt(error: unknown): void {
    this.interruption = { error }
    this.abort(error)
  }

  providerAt(id: number): Provider {
    return id === 0 ? this.setting.provider : (this.plan.alternatives[id - 1] as Provider)
  }

  runWrapRequest(): Later<Reply> {
    const reply = runLayers(this.plan.wrapRequest, 0, this.context, (context) => this.inner(context))
    return this.whenDone(reply, this.takeReply)
  }

  protected override willPerform(): void {
    // A hook may have given the call a signal of its own.
    if (this.current?.signal !== undefined) this.watch(this.current.signal)
    if (this.parent?.signals !== undefined) for (const signal of this.parent.signals) this.watch(signal)
  }

  /** What has been keyed and measured must be what is sent. A hit from memory never waits, and so copies nothing. */
  protected override willWait(): void {
    const { setting, final } = this
    if (!setting.isBorrowed) return
    setting.isBorrowed = false
    if (this.current !== undefined && final === undefined) return
    const { source } = setting.draft
    setting.draft.source = snapshot(source)
    if (final !== undefined) this.final = final === source ? setting.draft.source : snapshot(final)
  }

  protected override enclosing(): Task<unknown> | undefined {
    return this.plan.order.tracksNesting ? ATTEMPTING.getStore() : undefined
  }

  protected result(): CompletionResponse {
    return this.reply
  }

  fingerprint(): string | undefined {
    return fingerprint(this.request, this.setting.anchors ?? this.setting.draft.originals)
  }

  redact(placeholders: Placeholders, redaction: Redaction): void {
    const { request, setting } = this
    this.tools ??= request.tools
    this.final = placeholders.open(request, redaction, this.principal, setting.anchors ?? setting.draft.originals)
  }

  protected override progress(): Progress {
    const { feed } = this
    if (feed === undefined) return NO_PROGRESS
    const { delivered, silenceMs, readerMs, received } = feed
    if (received === undefined || !this.plan.order.readsUsage) return { delivered, silenceMs, readerMs }
    const generatedTokens = (received.begun ? native.estimateTokens(textOf(received.reply)) : 0) + received.unseen
    return { delivered, silenceMs, readerMs, generatedTokens }
  }

  protected override ended(): void {
    this.placeholders?.close()
    if (this.tools !== undefined) this.final = { ...this.request, tools: this.tools }
    this.feed?.leave(this)
    this.land(undefined)
  }

  private isLive(): boolean {
    return this.setting.outlet !== undefined && !this.plan.order.holdsStream && !this.stopped
  }

  private async inner(context: MiddlewareContext): Promise<CompletionResponse> {
    const { outlet, draft } = this.setting
    if (outlet?.writer !== undefined) throw alreadyStreaming()
    const call = new ModelCall(this.setting, outlet ? InnerStream : InnerComplete, context, this)
    // The request that reached the built-ins says which tools were offered.
    this.final = call.request
    return call.run(draft.options.signal)
  }

  callProvider(id: number): Later<Reply> {
    if (this.stopped && !this.followers?.size) return never()
    this.provider = this.setting.draft.provider = this.providerAt(id)
    this.feed?.begin()
    this.willWait()
    const { provider, signals } = this
    const { mend, outlet, draft } = this.setting
    const { cancelsAttempts, sharesAttempts } = this.plan.order
    // A signal costs microseconds, so the caller's own is passed on wherever it is the only way to cancel.
    const needsOwnSignal = cancelsAttempts || outlet || (signals && (sharesAttempts || signals.length > 1))
    const controller = needsOwnSignal ? new AbortController() : undefined
    const options: CallOptions = {
      signal: controller?.signal ?? signals?.[0],
      principal: this.principal,
      metadata: this.current?.metadata ?? draft.options.metadata,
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
      return this.whenDone(Promise.resolve(this.attempting(() => provider.complete(whole, options))), this.takeAttempt)
    }
    const stream = this.attempting(() => provider.stream?.(request, options))
    if (typeof stream?.[Symbol.asyncIterator] !== 'function')
      throw invalidReply(provider, '`stream` must return an async iterable')
    const iterator = stream[Symbol.asyncIterator]()
    const paced = { next: () => this.attempting(() => iterator.next()), return: iterator.return?.bind(iterator) }
    const chunks = { [Symbol.asyncIterator]: () => (this.plan.order.tracksNesting ? paced : iterator) }
    return this.whenDone(this.ownFeed().pump(provider, chunks), this.takeAttempt)
  }

  private attempting<T>(work: () => T): T {
    return this.plan.order.tracksNesting ? ATTEMPTING.run(this, work) : work()
  }

  private takeAttempt(given: CompletionResponse): Reply {
    const reply = this.takeReply(given)
    const { model } = this.provider
    if (given.model === undefined && model !== undefined) this.reply = { ...given, model }
    return reply
  }

  private ownFeed(): Feed {
    if (this.feed === undefined) {
      this.feed = new Feed(this.plan.order.sharesAttempts, this.plan.order.cancelsAttempts)
      this.feed.join(this)
    }
    return this.feed
  }

  deliver(): Later<void> {
    const outlet = this.setting.outlet as Outlet
    if (!outlet.claim(this)) {
      // A layer has answered in place of a stream that broke off, and the consumer would take the half for the whole.
      if (this.parent === undefined && !outlet.finished) throw alreadyStreaming()
      return undefined
    }
    const rest = this.isLive() ? this.feed?.rest : undefined
    if (rest === undefined) for (const chunk of chunksOf(this.reply)) outlet.write(chunk)
    else for (const chunk of rest) this.read(copy(chunk))
    return this.whenDone(outlet.drain(this.reply), this.replace)
  }

  follow(leader: ModelCall): Later<Reply | undefined> {
    const feed = leader.ownFeed()
    this.feed = feed
    this.isFollower = true
    const landed = new Promise<Landing>((resolve) => {
      leader.followers ??= new Set()
      leader.followers.add(resolve)
      this.cancel = () => leader.followers?.delete(resolve)
    })
    feed.join(this)
    return this.whenDone(landed, (landing) => {
      if (landing && 'reply' in landing) return this.takeReply({ ...copy(landing.reply), cached: true })
      if (landing) throw landing.error
      if (this.setting.outlet?.writer === this) throw alreadyStreaming()
      feed.leave(this)
      this.feed = undefined
      this.isFollower = false
      return undefined
    })
  }

  land(landing: Landing): void {
    if (this.followers === undefined) return
    for (const follower of this.followers) follower(landing)
    this.followers = undefined
  }
}
