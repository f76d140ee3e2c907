/** A model call whose caller talks to the provider: `runBeforeRequest`, then `runAfterResponse` or `runOnError`. */

import type { Entry } from '../binding.js'
import { sameItems } from '../data.js'
import { native } from '../native.js'
import { snapshot, withSystemPrompt } from '../pipeline/draft.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import { currentPrincipal } from '../pipeline/principal.js'
import { contextProblem, invalidRequest, messagesProblem } from '../pipeline/shapes.js'
import type { ManualEffects, Reply } from '../protocol.js'
import type { CallOptions, CompletionRequest, CompletionResponse, Message, Metadata, Provider, Tool } from '../types.js'
import type { Later } from '../wire.js'
import { fingerprint } from './fingerprint.js'
import { type Placeholders, type Redaction, textsOf } from './placeholders.js'
import { RequestCall, type Rewritable } from './request-call.js'
import { never } from './task.js'
import { rewriteContext } from './texts.js'

const { Manual, ReportBack, ReportBackOnFinalRequest } = native.Entry

/** A caller who never reports back must not use up memory. Past this many, the oldest open call is ended. */
const MAX_OPEN_CALLS = 10_000
const CALLER = { name: 'manual', id: 'manual' } as Provider
const DIVIDER: Message = { role: 'system', content: '', toolCallId: 'request.messages' }

type Report = { reply: CompletionResponse } | { error: unknown }

/** What is known of a context that went into `runBeforeRequest`, or came out of it. */
interface Prepared {
  /** The context as the hooks left it. */
  final: MiddlewareContext
  /** Its calls that wait for a report, oldest first. */
  open: ManualCall[]
}

const OPEN_CALLS = new Set<ManualCall>()
/** Ends an open call whose context has been collected. */
const FORGOTTEN = new FinalizationRegistry<ManualCall>((call) => call.abort(undefined))

class ManualCall extends RequestCall<MiddlewareContext | CompletionResponse> implements ManualEffects, Rewritable {
  provider = CALLER
  /** Unset while the call waits for a report, so that a forgotten context can be collected. */
  private current: MiddlewareContext | undefined
  /** What the hooks made of the context, if that is not `current`. */
  private readonly final: MiddlewareContext | undefined
  readonly givenPrincipal: string | undefined
  private report: Report | undefined
  /** Set once the request has been read, and unset once the caller can no longer change it. */
  private isBorrowed: boolean | undefined
  /** For the record of a call that is never reported. */
  private caller: CallOptions = {}

  constructor(plan: Plan, entry: Entry, context: MiddlewareContext, report?: Report, final?: MiddlewareContext) {
    super(plan, entry)
    this.current = context
    this.givenPrincipal = context.principal ?? currentPrincipal()
    this.report = report
    this.final = final
  }

  get context(): MiddlewareContext {
    return this.current as MiddlewareContext
  }

  set context(context: MiddlewareContext) {
    this.current = context
  }

  get isOpen(): boolean {
    return OPEN_CALLS.has(this) && !this.stopped
  }

  get principal(): string | undefined {
    return (this.final ?? this.current ?? this.caller).principal ?? this.givenPrincipal
  }

  get metadata(): Metadata | undefined {
    return (this.current ?? this.caller).metadata
  }

  get request(): CompletionRequest {
    const { request, systemPrompt, messages, tools } = this.final ?? this.context
    const problem = messagesProblem(messages)
    if (problem !== undefined) throw invalidRequest(problem)
    this.isBorrowed ??= true
    return { ...request, messages: withSystemPrompt(systemPrompt, messages), tools }
  }

  resume(report: Report, context: MiddlewareContext): Promise<unknown> {
    const promise = this.promise()
    this.current = context
    this.report = report
    this.close()
    this.proceed(report)
    return promise
  }

  providerAt(): Provider {
    return CALLER
  }

  handOver(): Later<Reply> {
    return this.report ? this.takeReport(this.report) : this.whenDone(this.awaitReport(), this.takeReport)
  }

  protected result(): MiddlewareContext | CompletionResponse {
    return this.report === undefined ? this.context : this.reply
  }

  /** The caller may send either of the context's two lists, so where they differ both count. */
  fingerprint(): string | undefined {
    const context = this.final ?? this.context
    const { messages = [], tools = [] } = context.request
    const { request } = this
    if (messages.length > 0 && !sameItems(messages, context.messages)) {
      if (messagesProblem(messages) !== undefined) return undefined
      request.messages = [...request.messages, DIVIDER, ...messages]
    }
    if (!sameItems(tools, context.tools)) request.tools = [...context.tools, ...tools]
    return fingerprint(request, request.messages)
  }

  texts(): string[] {
    return textsOf(this.context, rewriteContext)
  }

  redact(placeholders: Placeholders, redaction: Redaction): void {
    this.current = { ...placeholders.redact(this.context, rewriteContext, redaction, this.principal) }
    placeholders.messages = this.current.messages
  }

  get anchor(): object | undefined {
    return this.context.messages[0]
  }

  replaceMessages(all: Message[]): void {
    const { context } = this
    const messages = context.systemPrompt ? all.slice(1) : all
    const isSame = sameItems(context.request.messages ?? [], context.messages)
    this.current = {
      ...context,
      messages,
      request: isSame ? { ...context.request, messages: messages.slice() } : context.request,
    }
  }

  rewriteMessages(rewrite: (messages: Message[]) => Message[]): void {
    const { context } = this
    const given = context.request.messages ?? []
    const isSame = sameItems(given, context.messages)
    const problem = messagesProblem(context.messages) ?? (isSame ? undefined : messagesProblem(given))
    if (problem !== undefined) throw invalidRequest(problem)
    this.isBorrowed ??= true
    const messages = rewrite(context.messages)
    const others = isSame ? messages.slice() : rewrite(given)
    if (messages === context.messages) return
    this.current = { ...context, messages, request: { ...context.request, messages: others } }
  }

  replaceTools(tools: Tool[]): void {
    const { context } = this
    const request = context.request.tools === undefined ? context.request : { ...context.request, tools: tools.slice() }
    this.current = { ...context, tools, request }
  }

  /** What has been keyed and measured must be what the caller gets back to send. */
  protected override willWait(): void {
    const context = this.current
    if (!this.isBorrowed || context === undefined || this.report !== undefined) return
    this.isBorrowed = false
    try {
      const { messages } = snapshot({ messages: context.messages })
      const given = context.request.messages ?? []
      const isSame = sameItems(given, context.messages)
      const request = snapshot({ ...context.request, messages: isSame ? [] : given })
      if (isSame) request.messages = messages.slice()
      this.current = { ...context, messages, request, tools: context.tools.slice() }
    } catch {
      // What cannot be copied cannot be keyed either.
    }
  }

  /** A report on a call that was aborted has had its record. */
  protected override startsAborted(): boolean {
    return this.report === undefined && super.startsAborted()
  }

  protected override ended(): void {
    this.close()
  }

  private close(): void {
    if (OPEN_CALLS.delete(this)) FORGOTTEN.unregister(this)
  }

  private takeReport(report: Report): Reply {
    if ('error' in report) throw report.error
    return this.takeReply(report.reply)
  }

  private awaitReport(): Promise<Report> {
    this.settle(this.context)
    FORGOTTEN.register(this.context, this, this)
    // The settled promise holds the context too.
    this.promise().catch(() => {})
    if (this.plan.onSettled.length > 0) this.caller = { principal: this.principal, metadata: this.metadata }
    this.current = undefined
    OPEN_CALLS.add(this)
    if (OPEN_CALLS.size > MAX_OPEN_CALLS) OPEN_CALLS.values().next().value?.abort(undefined)
    return never()
  }
}

/** The manual calls of one plan. Built-ins report to the caller through the context's `metadata`. */
export class ManualCalls {
  private readonly plan: Plan
  private readonly prepared = new WeakMap<MiddlewareContext, Prepared>()
  /** A redacted context may be sent or prepared again after its call has ended, and then still needs its values. */
  private readonly redacted = new WeakMap<
    MiddlewareContext,
    { placeholders: Placeholders; principal: string | undefined }
  >()

  constructor(plan: Plan) {
    this.plan = plan
  }

  async begin(context: MiddlewareContext): Promise<MiddlewareContext> {
    const { plan } = this
    const metadata = metadataOf(context)
    plan.warn(
      plan.order.needProvider,
      'HOOKLINE_NEEDS_PROVIDER',
      'does nothing in the manual methods: use pipeline.wrap',
    )
    if ('__cacheHit' in metadata) Object.assign(metadata, { __cacheHit: false, __cachedResponse: undefined })
    // The last call has ended, so this is no retry of it.
    if (metadata.__shouldRetry === false) metadata.__retryCount = 0
    const call = new ManualCall(plan, Manual, context)
    call.placeholders = this.placeholdersOf(context, call.principal)
    const final = (await call.run(context.signal)) as MiddlewareContext
    if (call.placeholders)
      this.redacted.set(final, { placeholders: call.placeholders, principal: final.principal ?? call.givenPrincipal })
    const hit = call.reply as CompletionResponse | undefined
    if (hit === undefined) for (const each of new Set([context, final])) this.remember(call, each, final)
    else for (const each of [metadata, final.metadata]) Object.assign(each, { __cacheHit: true, __cachedResponse: hit })
    return final
  }

  async report(report: Report, context: MiddlewareContext): Promise<CompletionResponse> {
    const metadata = metadataOf(context)
    if (metadata.__shouldRetry) metadata.__shouldRetry = false
    const known = this.prepared.get(context)
    const open = known?.open.findLast((call) => call.isOpen)
    if (open !== undefined) return (await open.resume(report, context)) as CompletionResponse
    const call = new ManualCall(this.plan, known ? ReportBackOnFinalRequest : ReportBack, context, report, known?.final)
    call.placeholders = this.placeholdersOf(known?.final ?? context, call.principal)
    return (await call.run(context.signal)) as CompletionResponse
  }

  private placeholdersOf(context: MiddlewareContext, principal: string | undefined): Placeholders | undefined {
    const kept = this.redacted.get(context)
    return kept?.principal === principal ? kept?.placeholders : undefined
  }

  private remember(call: ManualCall, context: MiddlewareContext, final: MiddlewareContext): void {
    let known = this.prepared.get(context)
    if (known === undefined) {
      known = { final, open: [] }
      this.prepared.set(context, known)
    }
    known.final = final
    if (known.open[0]?.stopped) known.open.shift()
    known.open.push(call)
  }
}

function metadataOf(context: MiddlewareContext): Metadata {
  const problem = contextProblem(context)
  if (problem !== undefined) throw invalidRequest(problem)
  return context.metadata
}
