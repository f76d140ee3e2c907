/** A model call in which the driver calls the provider, streamed or not. */

import type { Abortable } from '../abort.js'
import type { Entry } from '../binding.js'
import { copy } from '../data.js'
import { native } from '../native.js'
import { type Draft, snapshot } from '../pipeline/draft.js'
import { runRequestLayers } from '../pipeline/layers.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import { withoutRefusedTools } from '../pipeline/routes.js'
import type { Ending, ModelEffects, Progress, Reply } from '../protocol.js'
import { chunksOf } from '../stream/assembly.js'
import { leftEarly, type Sink } from '../stream/channel.js'
import { alreadyStreaming, Feed, type Reader } from '../stream/feed.js'
import { Outlet, type Writer } from '../stream/outlet.js'
import type {
  CompletionRequest,
  CompletionResponse,
  Message,
  Metadata,
  Provider,
  StreamChunk,
  Tool,
  Usage,
} from '../types.js'
import type { Later } from '../wire.js'
import { AttemptLayers } from './attempt-call.js'
import { fingerprint } from './fingerprint.js'
import { type Placeholders, type Redaction, textsOf } from './placeholders.js'
import { ProviderCall, type Setting } from './provider-call.js'
import type { Rewritable } from './request-call.js'
import { checkSize } from './request-size.js'
import { never } from './task.js'
import { rewriteRequest } from './texts.js'
import { disarm, withheldTools } from './withheld.js'

export type { Setting }

const { Complete, Stream, InnerComplete, InnerStream, Report } = native.Entry

/** How a leader's call ended. Nothing means that its followers must try for themselves. */
type Landing = { reply: CompletionResponse } | { error: unknown } | undefined

/** What a guardrail keeps beside a call. Chunks go to it, and it passes them on when they may go out. */
export interface Watch extends Abortable {
  /** Set once it has blocked the call. */
  readonly failure: { error: unknown } | undefined
  hold(chunk: StreamChunk): void
  /** Passes on all that it holds, and tells whether it has had the stream. */
  flush(): boolean
  reset(): void
}

export class ModelCall extends ProviderCall implements ModelEffects, Reader, Rewritable, Writer {
  provider: Provider
  readonly setting: Setting
  private current: MiddlewareContext | undefined
  private final: CompletionRequest | undefined
  /** The tools as they were before the built-ins changed them. These are the ones that run. */
  private tools: CompletionRequest['tools']
  private withheldNames: string[] | undefined
  feed: Feed | undefined
  screen: Rewritable['screen']
  guard: Watch | undefined
  private leader: ModelCall | undefined
  private followers: Map<ModelCall, (landing: Landing) => void> | undefined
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
    const disarming: Sink<StreamChunk> = {
      isHungry: (nudge) => sink.isHungry(nudge),
      send: (chunk) =>
        sink.send(chunk.delta.toolCalls ? { ...chunk, delta: disarm(chunk.delta, call.withheld) } : chunk),
    }
    const call = new ModelCall(
      { ...setting, outlet: new Outlet(plan.onChunk, setting.disarms ? disarming : sink) },
      Stream,
    )
    return call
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

  /** Whom the reply's tool calls are for. A `wrapRequest` layer may have named another principal. */
  get asker(): string | undefined {
    return this.setting.innerPrincipal ?? this.principal
  }

  get metadata(): Metadata | undefined {
    return this.current?.metadata ?? this.setting.draft.options.metadata
  }

  protected get sharesSignal(): boolean {
    const { signals } = this
    const { cancelsAttempts, sharesAttempts } = this.plan.order
    return !(cancelsAttempts || this.setting.outlet || (signals && (sharesAttempts || signals.length > 1)))
  }

  get request(): CompletionRequest {
    const { draft } = this.setting
    if (this.final === undefined) {
      const request = this.current === undefined ? draft.source : draft.close(this.current)
      if (this.plan.order.decidesModel) checkSize(request, this.plan.order.editsContext)
      this.final = withoutRefusedTools(this.plan, request)
    }
    return this.final
  }

  /** The tools whose calls are disarmed. It is known once the hooks have run. */
  get withheld(): readonly string[] {
    const { plan, draft, disarms } = this.setting
    this.withheldNames ??=
      disarms && plan.hasModelHooks ? withheldTools(plan, draft.source, this.tools ?? this.request.tools) : []
    return this.withheldNames
  }

  read(chunk: StreamChunk): boolean {
    if (this.guard === undefined) return this.pass(chunk)
    if (this.isLive()) this.guard.hold(chunk)
    return false
  }

  /** Sends a chunk on to the outlet, and tells whether it went. */
  pass(chunk: StreamChunk): boolean {
    if (!this.isLive() || !this.setting.outlet?.claim(this)) return false
    const screened = this.screen && chunk.delta.toolCalls ? { ...chunk, delta: this.screen(chunk.delta) } : chunk
    const marked = this.leader ? { ...screened, cached: true } : screened
    this.setting.outlet.write(this.placeholders?.restoreChunk(marked) ?? marked)
    return true
  }

  /** A chunk that a guardrail held has gone out. */
  noteDelivery(): void {
    if (this.feed !== undefined) this.feed.delivered = true
  }

  /** The chunks that end the stream which it has read, if it has read one. */
  get rest(): StreamChunk[] | undefined {
    return this.isLive() ? this.feed?.rest?.map((chunk) => copy(chunk)) : undefined
  }

  forget(): void {
    this.guard?.reset()
  }

  /** A guardrail has blocked the call. */
  halt(): void {
    this.tellProgress()
  }

  protected override progress(): Progress {
    const progress = super.progress()
    return this.guard?.failure === undefined ? progress : { ...progress, halted: true }
  }

  wants(nudge: () => void): boolean {
    const { outlet } = this.setting
    return !(this.stopped || this.guard?.failure) && (outlet?.writer !== this || outlet.wants(nudge))
  }

  interrupt(error: unknown): void {
    this.interruption = { error }
    this.abort(error)
  }

  override callProvider(id: number): Later<Reply> {
    return this.isWanted() ? super.callProvider(id) : never()
  }

  runWrapAttempt(number: number, id: number): Later<Reply> {
    if (!this.isWanted()) return never()
    this.willWait()
    const layers = new AttemptLayers(this)
    this.cancel = (reason) => layers.stop(reason)
    this.provider = this.setting.draft.provider = this.providerAt(id)
    return this.whenDone(layers.run(number, this.provider), this.takeReply)
  }

  override describeEnd(failure: { error: unknown } | undefined): Ending {
    const ending = super.describeEnd(failure)
    ending.firstChunkAt = this.setting.outlet?.firstChunkAt
    ending.interrupted = this.interruption !== undefined
    return ending
  }

  protected override start(slot: number, now: number): number {
    this.setting.draft.startedAt ??= now
    return super.start(slot, now)
  }

  protected override ownDraft(): Draft {
    return this.setting.draft
  }

  protected override failureOf(failure: { error: unknown } | undefined): { error: unknown } | undefined {
    return failure ?? this.interruption
  }

  runWrapRequest(): Later<Reply> {
    const reply = runRequestLayers(this.plan.wrapRequest, 0, this.context, (context) => this.inner(context))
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
    try {
      // Once a built-in has made another request of it, only hooks read the caller's.
      const isRead = final === undefined || final === source || this.plan.hasModelHooks
      if (isRead) setting.draft.source = snapshot(source)
      if (final !== undefined) this.final = final === source ? setting.draft.source : snapshot(final)
    } catch {
      // What cannot be copied cannot be keyed either.
    }
  }

  protected result(): CompletionResponse {
    const { reply } = this
    return reply.toolCalls && this.parent === undefined ? disarm(reply, this.withheld) : reply
  }

  fingerprint(): string | undefined {
    return fingerprint(this.request, this.anchors)
  }

  protected override get anchors(): readonly object[] {
    return this.setting.anchors ?? this.setting.draft.originals
  }

  texts(): string[] {
    return textsOf(this.request, rewriteRequest)
  }

  redact(placeholders: Placeholders, redaction: Redaction): void {
    const { request, setting } = this
    this.tools ??= request.tools
    this.final = placeholders.open(request, redaction, this.principal, setting.anchors ?? setting.draft.originals)
  }

  get anchor(): object | undefined {
    // The first message is often a system prompt that many conversations share.
    return this.anchors[1]
  }

  replaceMessages(messages: Message[]): void {
    this.final = { ...this.request, messages }
  }

  rewriteMessages(rewrite: (messages: Message[]) => Message[]): void {
    const { messages } = this.request
    const rewritten = rewrite(messages)
    if (rewritten !== messages) this.replaceMessages(rewritten)
  }

  noteChecked(messages: Message[]): void {
    this.setting.draft.checked = messages
  }

  replaceTools(tools: Tool[]): void {
    const { request } = this
    this.tools ??= request.tools
    this.final = { ...request, tools }
  }

  addUsage(usage: Usage): void {
    this.setting.onUsage?.(usage)
  }

  protected override ended(): void {
    this.placeholders?.close()
    if (this.tools !== undefined) this.final = { ...this.request, tools: this.tools }
    this.guard?.abort(undefined)
    this.feed?.leave(this)
    this.land(undefined)
  }

  private isWanted(): boolean {
    return !this.stopped || Boolean(this.followers?.size)
  }

  private isLive(): boolean {
    return this.setting.outlet !== undefined && !this.plan.order.holdsStream && !this.stopped
  }

  private async inner(context: MiddlewareContext): Promise<CompletionResponse> {
    const { outlet, draft } = this.setting
    if (outlet?.writer !== undefined) throw alreadyStreaming()
    const call = new (this.constructor as typeof ModelCall)(
      this.setting,
      outlet ? InnerStream : InnerComplete,
      context,
      this,
    )
    // The request that reached the built-ins says which tools were offered.
    this.final = call.request
    this.setting.innerPrincipal = call.principal
    try {
      return await call.run(draft.options.signal)
    } finally {
      this.provider = call.provider
    }
  }

  ownFeed(): Feed {
    if (this.feed === undefined) {
      this.feed = new Feed(this.plan.order)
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
    const rest = this.guard?.flush() ? [] : this.rest
    if (rest === undefined) for (const chunk of chunksOf(this.reply)) outlet.write(chunk)
    else for (const chunk of rest) this.pass(chunk)
    return this.whenDone(outlet.drain(this.reply), this.replace)
  }

  follow(leader: ModelCall): Later<Reply | undefined> {
    const landed = new Promise<Landing>((resolve) => {
      leader.followers ??= new Map()
      leader.followers.set(this, resolve)
      this.cancel = () => leader.followers?.get(this) === resolve && leader.followers.delete(this)
    })
    if (this.leader !== leader) {
      this.leader = leader
      this.feed = leader.ownFeed()
      this.feed.join(this)
    }
    return this.whenDone(landed, (landing) => {
      if (landing && 'reply' in landing) return this.takeReply({ ...copy(landing.reply), cached: true })
      if (landing) throw landing.error
      if (!this.unfollow()) throw alreadyStreaming()
      return undefined
    })
  }

  /** Leaves its leader's stream, unless some of that has gone out. */
  unfollow(): boolean {
    if (this.setting.outlet?.writer === this) return false
    this.feed?.leave(this)
    this.feed = this.leader = undefined
    this.forget()
    return true
  }

  land(landing: Landing): void {
    if (this.followers === undefined) return
    for (const resolve of this.followers.values()) resolve(landing)
    this.followers = undefined
  }

  /** Gives another call's reply to those of its followers who have had nothing yet. */
  relieve(reply: CompletionResponse): void {
    for (const [follower, resolve] of this.followers ?? []) {
      if (follower.unfollow() && this.followers?.delete(follower)) resolve({ reply })
    }
  }
}
