/** A model call in which the driver calls the provider, streamed or not. */

import type { Entry } from '../binding.js'
import { copy } from '../data.js'
import { HooklineError } from '../errors.js'
import { native } from '../native.js'
import type { Draft } from '../pipeline/draft.js'
import { runLayers } from '../pipeline/hooks.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import { invalidReply } from '../pipeline/shapes.js'
import { chunksOf } from '../stream/assembly.js'
import { leftEarly, type Sink } from '../stream/channel.js'
import { Feed, type Reader } from '../stream/feed.js'
import { Outlet, type Writer } from '../stream/outlet.js'
import type { CallOptions, CompletionRequest, CompletionResponse, Message, Provider, StreamChunk } from '../types.js'
import { fingerprint } from './fingerprint.js'
import { RequestCall } from './request-call.js'
import { type Answer, type Effect, never, taskAt } from './task.js'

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
}

/** How a leader's call ended. Nothing means that its followers must try for themselves. */
type Landing = { reply: CompletionResponse } | { error: unknown } | undefined

const alreadyStreaming = (): HooklineError =>
  new HooklineError('STREAM_ALREADY_STARTED', 'Content has gone out, so the reply cannot be made again or replaced')

export class ModelCall extends RequestCall<CompletionResponse> implements Reader, Writer {
  protected provider: Provider
  private readonly setting: Setting
  private current: MiddlewareContext | undefined
  private final: CompletionRequest | undefined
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
    this.final ??= this.current === undefined ? draft.source : draft.close(this.current)
    return this.final
  }

  read(chunk: StreamChunk): boolean {
    if (!this.isLive() || !this.setting.outlet?.claim(this)) return false
    const marked = this.isFollower ? { ...chunk, cached: true } : chunk
    this.setting.outlet.write(this.vault?.restoreChunk(marked) ?? marked)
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

  protected override perform(effect: Effect, number: number): Answer | Promise<Answer> {
    // A hook may have given the call a signal of its own.
    if (this.current?.signal !== undefined) this.watch(this.current.signal)
    if (this.parent?.signals !== undefined) for (const signal of this.parent.signals) this.watch(signal)
    switch (effect) {
      case 'CallProvider':
        return this.stopped && !this.followers?.size ? never() : this.callProvider()
      case 'WrapRequest':
        return this.whenDone(
          runLayers(this.plan.wrapRequest, 0, this.context, (context) => this.inner(context)),
          this.takeReply,
        )
      case 'Deliver':
        return this.deliver()
      case 'UseProvider':
        this.provider = this.plan.builtinAt(number).providers?.[Number(this.text())] as Provider
        this.setting.draft.provider = this.provider
        return undefined
      case 'Follow':
        return this.follow(taskAt(number) as ModelCall)
      case 'Land':
        return this.land(number === 0 ? { reply: copy(this.reply) } : { error: this.errorAt(number - 1) })
      default:
        return super.perform(effect, number)
    }
  }

  protected result(): CompletionResponse {
    return this.reply
  }

  protected fingerprint(): string | undefined {
    return fingerprint(this.request, this.setting.anchors ?? this.setting.draft.source.messages)
  }

  protected redact(rewrite: (messages: Message[]) => Message[]): void {
    this.final = { ...this.request, messages: rewrite(this.request.messages) }
  }

  protected override delivered(): boolean {
    return this.feed?.delivered ?? false
  }

  protected override silenceMs(): number | undefined {
    return this.feed?.silenceMs
  }

  protected override ended(): void {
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

  private callProvider(): Answer | Promise<Answer> {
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
      return this.whenDone(Promise.resolve(provider.complete(whole, options)), this.takeReply)
    }
    const stream = provider.stream(request, options)
    if (typeof stream?.[Symbol.asyncIterator] !== 'function')
      throw invalidReply(provider, '`stream` must return an async iterable')
    return this.whenDone(this.ownFeed().pump(provider, stream), this.takeReply)
  }

  private ownFeed(): Feed {
    if (this.feed === undefined) {
      this.feed = new Feed(this.plan.order.sharesAttempts, this.plan.order.cancelsAttempts)
      this.feed.join(this)
    }
    return this.feed
  }

  private deliver(): Answer | Promise<Answer> {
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

  private follow(leader: ModelCall): Answer | Promise<Answer> {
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

  private land(landing: Landing): undefined {
    if (this.followers === undefined) return
    for (const follower of this.followers) follower(landing)
    this.followers = undefined
  }
}
