/**
 * Gives a tool call the principal of the model call that asked for it. A framework runs the two apart, and a principal
 * that a hook or the model's own options named is known only to the model's side.
 */

import { copy, equalsCopy } from '../data.js'
import { HooklineError } from '../errors.js'
import { NEVER_STOPPED, runHooks } from '../pipeline/hooks.js'
import { runRequestLayers } from '../pipeline/layers.js'
import type { Middleware, MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import type { Message, ToolCall } from '../types.js'
import { Site, type ToolRequest } from './tools.js'

/** A model call's principal, as each of those who can name it has left it. */
export interface Asker {
  /** Of `withPrincipal`. */
  ambient: string | undefined
  given: string | undefined
  afterHooks: string | undefined
  principal: string | undefined
  /** Whether `given` came by a means that tool calls do not have. */
  isModelsOwn: boolean
  thread: string | undefined
  prompt: string | undefined
}

interface Asked {
  asker: Asker
  toolCall: ToolCall
  /** Set once a call has been taken that may have been this one, or another principal's. */
  isDoubtful?: boolean
}

/** Which means have named a principal in a list's model calls. */
interface Namers {
  options: boolean
  hooks: boolean
  layers: boolean
}

/** By middleware, because the model and the tools may be wrapped apart, and anew for each request. */
const NAMERS = new WeakMap<Middleware, Namers>()

/** Calls that never run, such as those of an aborted reply, give way to newer ones. */
const MAX_WAITING = 4096

export const promptOf = (messages: readonly Message[]): string | undefined =>
  messages.findLast(({ role }) => role === 'user')?.content

const keyOf = ({ id, name }: ToolCall): string => `${name}\n${id}`

const ownerOf = (request: ToolRequest): object => request.turn ?? request.run ?? request.scope ?? request

export class Askers {
  private readonly plan: Plan
  /** Whether it matters to the list whose call it is. */
  private readonly isStrict: boolean
  private readonly waiting = new Map<string, Asked[]>()
  private size = 0
  /** A framework may ask about a call before it runs it. */
  private readonly taken = new WeakMap<object, Map<string, { own?: string; principal: Promise<string | undefined> }>>()

  constructor(plan: Plan, isStrict: boolean) {
    this.plan = plan
    this.isStrict = isStrict
  }

  noteNamers(asker: Asker): void {
    for (const item of this.plan.list) {
      const namers = NAMERS.get(item) ?? { options: false, hooks: false, layers: false }
      namers.options ||= asker.isModelsOwn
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

  /** `request`, with the principal that it has to run for. */
  async settle(request: ToolRequest): Promise<ToolRequest> {
    const [owner, key, own] = [ownerOf(request), keyOf(request.toolCall), request.options.principal]
    const calls = this.taken.get(owner) ?? new Map()
    this.taken.set(owner, calls)
    if (!calls.has(key) || calls.get(key).own !== own) calls.set(key, { own, principal: this.principalOf(request) })
    try {
      const principal = await calls.get(key).principal
      return principal === own ? request : { ...request, options: { ...request.options, principal } }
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

  private async principalOf(request: ToolRequest): Promise<string | undefined> {
    const asker = this.take(request)
    const own = request.options.principal
    if (asker !== undefined && [undefined, asker.given, asker.ambient].includes(own)) return asker.principal ?? own
    const seen = this.plan.list.flatMap((item) => NAMERS.get(item) ?? [])
    const named = (means: keyof Namers): boolean => seen.some((namers) => namers[means])
    // A process that has seen no model call yet cannot know whether hooks name principals.
    const isNewHere = seen.length === 0 && (request.isResumed === true || request.thread !== undefined)
    const asksHooks = isNewHere || named('hooks') || named('layers')
    const principal = asksHooks ? await this.askHooks(request, named('layers'), isNewHere) : own
    if (principal !== undefined || !this.isStrict || !(named('options') || named('hooks') || named('layers')))
      return principal
    throw new HooklineError(
      'PRINCIPAL_REQUIRED',
      `The call to "${request.toolCall.name}" did not run: model calls here have principals, and this call's is not known. That happens when a paused run is resumed, or when two runs ask for the very same call at once. Make the call inside \`withPrincipal(id, work)\``,
    )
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
    const [first] = fitting
    if (first === undefined) return undefined
    this.remove(first)
    if (fitting.every(({ asker, isDoubtful }) => !isDoubtful && asker.principal === first.asker.principal))
      return first.asker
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
  private async askHooks(request: ToolRequest, withLayers: boolean, isGuess: boolean): Promise<string | undefined> {
    const { plan } = this
    const own = request.options.principal
    if (plan.beforeRequest.length === 0 && !withLayers) return own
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
      if (isGuess && error instanceof TypeError) return own
      throw error
    }
    if (withLayers) {
      await runRequestLayers(plan.wrapRequest, 0, context, async (inner) => {
        context = inner
        return { id: '', content: '', toolCalls: [copy(request.toolCall)], finishReason: 'tool_calls', cached: true }
      })
    }
    return context.principal ?? own
  }
}
