/**
 * Gives a tool call the principal and the metadata of the model call that asked for it. A framework runs the two apart,
 * and what a hook or the model's own options gave is known only to the model's side.
 */

import { copy, equalsCopy } from '../data.js'
import { HooklineError } from '../errors.js'
import { NEVER_STOPPED, runHooks } from '../pipeline/hooks.js'
import { runRequestLayers } from '../pipeline/layers.js'
import { metadataRequired } from '../pipeline/metadata.js'
import type { Middleware, MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import type { Message, ToolCall } from '../types.js'
import { type AskersMetadata, differingKeys, isCallers, metadataFor } from './metadata.js'
import { type Settled, Site, type ToolRequest } from './tools.js'

/** A model call's principal, as each of those who can name it has left it. */
export interface Asker {
  /** Of `withPrincipal`. */
  ambient: string | undefined
  given: string | undefined
  afterHooks: string | undefined
  principal: string | undefined
  metadata: AskersMetadata
  /** Whether the model call has a means to be given either that tool calls do not have. */
  hasOwnCarrier: boolean
  thread: string | undefined
  prompt: string | undefined
}

interface Asked {
  asker: Asker
  toolCall: ToolCall
  /** Set once a call has been taken that may have been this one, or another principal's. */
  isDoubtful?: boolean
  /** As in `AskersMetadata`. */
  disputed?: ReadonlySet<string>
}

/** What a tool call runs with. */
interface Caller {
  principal: string | undefined
  metadata: AskersMetadata | undefined
}

/** Which means have named a principal, or given metadata, in a list's model calls. */
interface Namers {
  options: boolean
  hooks: boolean
  layers: boolean
  metadataOptions: boolean
  metadataHooks: boolean
}

/** By middleware, because the model and the tools may be wrapped apart, and anew for each request. */
const NAMERS = new WeakMap<Middleware, Partial<Namers>>()

/** Calls that never run, such as those of an aborted reply, give way to newer ones. */
const MAX_WAITING = 4096

export const promptOf = (messages: readonly Message[]): string | undefined =>
  messages.findLast(({ role }) => role === 'user')?.content

const keyOf = ({ id, name }: ToolCall): string => `${name}\n${id}`

const ownerOf = (request: ToolRequest): object => request.turn ?? request.run ?? request.scope ?? request

const principalRequired = (request: ToolRequest): HooklineError =>
  new HooklineError(
    'PRINCIPAL_REQUIRED',
    `The call to "${request.toolCall.name}" did not run: model calls here have principals, and this call's is not known. That happens when a paused run is resumed, or when two runs ask for the very same call at once. Make the call inside \`withPrincipal(id, work)\``,
  )

/** Notes in each of `fitting` the keys on which they differ, unless they all have one metadata object. */
function dispute(first: Asked, fitting: readonly Asked[]): ReadonlySet<string> | undefined {
  const { afterHooks } = first.asker.metadata
  if (fitting.every(({ asker, disputed }) => !disputed && asker.metadata.afterHooks === afterHooks)) return undefined
  const keys = new Set(
    fitting.flatMap(({ asker, disputed }) => [
      ...(disputed ?? []),
      ...differingKeys(afterHooks, asker.metadata.afterHooks),
    ]),
  )
  for (const each of fitting) each.disputed = keys
  return keys
}

export class Askers {
  private readonly plan: Plan
  /** Whether it matters to the list whose call it is. */
  private readonly isStrict: boolean
  private readonly waiting = new Map<string, Asked[]>()
  private size = 0
  /** A framework may ask about a call before it runs it. */
  private readonly taken = new WeakMap<object, Map<string, { own?: string; caller: Promise<Caller> }>>()

  constructor(plan: Plan, isStrict: boolean) {
    this.plan = plan
    this.isStrict = isStrict
  }

  noteNamers(asker: Asker): void {
    const { ambient, given, before, afterHooks } = asker.metadata
    const isFilled = differingKeys(before, afterHooks).length > 0
    for (const item of this.plan.list) {
      const namers = NAMERS.get(item) ?? {}
      namers.metadataOptions ||= asker.hasOwnCarrier && given !== ambient && isCallers(given)
      namers.metadataHooks ||= isFilled
      namers.options ||= asker.hasOwnCarrier && asker.given !== asker.ambient
      namers.hooks ||= asker.afterHooks !== asker.given
      namers.layers ||= asker.principal !== asker.afterHooks
      NAMERS.set(item, namers)
    }
  }

  note(asker: Asker, { id, name, arguments: args }: ToolCall): void {
    this.noteNamers(asker)
    const toolCall = { id, name, arguments: copy(args) }
    const key = keyOf(toolCall)
    const alike = this.waiting.get(key) ?? []
    this.waiting.set(key, [...alike, { asker, toolCall }])
    if (++this.size <= MAX_WAITING) return
    const [oldest] = this.waiting.values().next().value as [Asked]
    // What is left of its kind could be taken for it.
    for (const other of this.waiting.get(keyOf(oldest.toolCall)) ?? []) other.isDoubtful = true
    this.remove(oldest)
  }

  /** `request`, with the principal and the metadata that it has to run with. */
  async settle(request: ToolRequest): Promise<Settled<ToolRequest>> {
    const [owner, key, own] = [ownerOf(request), keyOf(request.toolCall), request.options.principal]
    const calls = this.taken.get(owner) ?? new Map()
    this.taken.set(owner, calls)
    if (!calls.has(key) || calls.get(key).own !== own) calls.set(key, { own, caller: this.callerOf(request) })
    try {
      const { principal, metadata: askers }: Caller = await calls.get(key).caller
      const { options, toolCall } = request
      const metadata = askers ? metadataFor(toolCall.name, askers, options.metadata) : options.metadata
      const hasMetadata = isCallers(options.metadata) || isCallers(askers?.given)
      return { ...request, options: { ...options, principal, metadata }, hasMetadata }
    } catch (error) {
      this.forget(request)
      throw error
    }
  }

  /** For a call that has ended or paused. Whoever resumes it has to show their own principal. */
  forget(request: ToolRequest): void {
    this.taken.get(ownerOf(request))?.delete(keyOf(request.toolCall))
  }

  /** Drops the note of a call whose principal is known from another call of its reply. */
  discard(request: ToolRequest): void {
    this.take(request)
  }

  private async callerOf(request: ToolRequest): Promise<Caller> {
    const asker = this.take(request)
    const { principal: own, metadata: given } = request.options
    if (asker !== undefined && [undefined, asker.given, asker.ambient].includes(own))
      return { principal: asker.principal ?? own, metadata: asker.metadata }
    const seen = this.plan.list.flatMap((item) => NAMERS.get(item) ?? [])
    const named = (means: keyof Namers): boolean => seen.some((namers) => namers[means])
    // A process that has seen no model call yet cannot know whether hooks name principals.
    const isNewHere = seen.length === 0 && (request.isResumed === true || request.thread !== undefined)
    const namesPrincipals = named('hooks') || named('layers')
    const before = { ...given }
    const asksHooks = isNewHere || namesPrincipals || named('metadataHooks')
    const context = asksHooks ? await this.askHooks(request, named('layers'), !namesPrincipals) : undefined
    const principal = context?.principal ?? own
    if (this.isStrict && principal === undefined && (named('options') || namesPrincipals))
      throw principalRequired(request)
    const isLost =
      named('metadataOptions') ||
      (named('metadataHooks') && context === undefined && this.plan.beforeRequest.length > 0)
    if (this.isStrict && !isCallers(given) && isLost) {
      const why =
        "model calls here have metadata, and this call's is not known. That happens when a paused run is resumed"
      throw metadataRequired(request.toolCall.name, why)
    }
    return { principal, metadata: context && { ambient: undefined, given, before, afterHooks: context.metadata } }
  }

  /** Ids repeat, so the conversation or the arguments must agree too, and so must all the model calls that fit. */
  private take(request: ToolRequest): Asker | undefined {
    const { toolCall, thread, isResumed, options } = request
    const alike = isResumed
      ? []
      : (this.waiting.get(keyOf(toolCall)) ?? []).filter(({ asker }) => asker.thread === thread)
    if (alike.length === 0) return undefined
    const prompt = request.messages && promptOf(request.messages())
    let fitting = prompt === undefined ? [] : alike.filter(({ asker }) => asker.prompt === prompt)
    if (fitting.length === 0) fitting = alike.filter((each) => equalsCopy(toolCall.arguments, each.toolCall.arguments))
    const own = fitting.filter(({ asker }) => options.principal !== undefined && asker.given === options.principal)
    if (own.length > 0) fitting = own
    const sharing = fitting.filter(({ asker }) => options.metadata && asker.metadata.given === options.metadata)
    if (sharing.length > 0 && fitting.every(({ asker }) => asker.principal === sharing[0]?.asker.principal))
      fitting = sharing
    const [first] = fitting
    if (first === undefined) return undefined
    this.remove(first)
    if (fitting.every(({ asker, isDoubtful }) => !isDoubtful && asker.principal === first.asker.principal))
      return { ...first.asker, metadata: { ...first.asker.metadata, disputed: dispute(first, fitting) } }
    for (const each of fitting) each.isDoubtful = true
    return undefined
  }

  private remove(asked: Asked): void {
    const key = keyOf(asked.toolCall)
    const rest = this.waiting.get(key)?.filter((each) => each !== asked) ?? []
    if (rest.length > 0) this.waiting.set(key, rest)
    else this.waiting.delete(key)
    this.size--
  }

  /** Runs the hooks as for the model call that asked, as an `Agent` does when it resumes. No model is called. */
  private async askHooks(
    request: ToolRequest,
    withLayers: boolean,
    isGuess: boolean,
  ): Promise<MiddlewareContext | undefined> {
    const { plan } = this
    if (plan.beforeRequest.length === 0 && !withLayers) return undefined
    const messages = (): Message[] => {
      const all = request.messages?.() ?? []
      const at = all.findLastIndex(({ toolCalls }) => toolCalls?.some(({ id }) => id === request.toolCall.id))
      return at < 0 ? all : all.slice(0, at)
    }
    let context: MiddlewareContext = new Site(plan, { ...request, messages }).context
    try {
      context = await runHooks('beforeRequest', plan.beforeRequest, context, undefined, NEVER_STOPPED)
    } catch (error) {
      // Not every framework shows a tool the conversation, and a hook that only reads it may fail for that.
      if (isGuess && error instanceof TypeError) return undefined
      throw error
    }
    if (withLayers) {
      await runRequestLayers(plan.wrapRequest, 0, context, async (inner) => {
        context = inner
        return { id: '', content: '', toolCalls: [copy(request.toolCall)], finishReason: 'tool_calls', cached: true }
      })
    }
    return context
  }
}
