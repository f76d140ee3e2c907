/** A request on its way through the hooks: the context that they get, and the request that their changes make. */

import { copy, sameItems } from '../data.js'
import type { CallOptions, CompletionRequest, Message, Provider } from '../types.js'
import type { MiddlewareContext } from './middleware.js'
import type { Plan } from './plan.js'
import { contextProblem, invalidRequest, messagesProblem, settingsProblem } from './shapes.js'

/** On a context that hookline made: its plan, and its draft. They are enumerable, so that they survive a spread. */
export const PLAN: unique symbol = Symbol('hookline.plan')
const DRAFT: unique symbol = Symbol('hookline.draft')

export type PlannedContext = MiddlewareContext & { [PLAN]?: Plan; [DRAFT]?: Draft }

/** The provider that a call's attempts go to. Once `next` has settled, it is the one that answered or failed last. */
export const providerOf = (context: PlannedContext): Provider | undefined => context[DRAFT]?.provider

/** The request that a context stands for. */
export const requestOf = (context: PlannedContext): CompletionRequest | undefined => context[DRAFT]?.close(context)

/** Many hooks never look at the messages, so more than this many are copied only when one does. */
const MAX_EAGER_MESSAGES = 32

/** On a context or request whose messages are copied on use. */
const LOAN: unique symbol = Symbol('hookline.loan')
const UNREAD: Message[] = []

interface Loan {
  draft: Draft
  messages: Message[]
}

/** What a hook may edit in place without touching the caller's history. `metadata` stays the caller's own. */
function editable(message: Message): Message {
  const twin = { ...message }
  if (twin.toolCalls !== undefined) twin.toolCalls = copy(twin.toolCalls)
  if (twin.parts !== undefined) twin.parts = copy(twin.parts)
  return twin
}

/** The context has each list twice. The one in `request` counts only if it alone has changed. */
function choose<T>(direct: T[], inRequest: T[] | undefined, given: readonly T[]): T[] {
  return sameItems(direct, given) ? (inRequest ?? []) : direct
}

export class Draft {
  /** The caller's request. */
  readonly source: CompletionRequest
  readonly options: CallOptions
  provider: Provider | undefined
  private readonly plan: Plan
  private system: Message | undefined
  /** The messages after the system prompt, as hooks get them. */
  private copies: Message[] | undefined
  /** The context and its request, while no hook has read or replaced their messages. */
  private unread: [MiddlewareContext, CompletionRequest] | undefined

  constructor(plan: Plan, source: CompletionRequest, options: CallOptions) {
    this.plan = plan
    this.source = source
    this.options = options
  }

  /** Makes the context. A leading system message becomes its `systemPrompt`. */
  open(): PlannedContext {
    const { source, options } = this
    const first = source.messages[0]
    this.system = first?.role === 'system' ? first : undefined
    const isShort = source.messages.length <= MAX_EAGER_MESSAGES
    const request = isShort ? { ...source } : withoutMessages(source)
    if (source.tools !== undefined) request.tools = source.tools.slice()
    if (source.providerOptions !== undefined) request.providerOptions = copy(source.providerOptions)
    const context = {
      tools: source.tools?.slice() ?? [],
      systemPrompt: this.system?.content,
      metadata: options.metadata ?? {},
      request,
      signal: options.signal,
      principal: options.principal,
    } as PlannedContext
    context[PLAN] = this.plan
    context[DRAFT] = this
    if (isShort) {
      context.messages = this.messages().slice()
      request.messages = this.messages().slice()
    } else {
      this.unread = [context, request]
      for (const holder of this.unread) {
        Object.defineProperty(holder, LOAN, { value: { draft: this, messages: UNREAD } })
        Object.defineProperty(holder, 'messages', Draft.COPY_ON_USE)
      }
    }
    return context
  }

  /** The request as the hooks have left it. */
  close(context: MiddlewareContext): CompletionRequest {
    const isUnread = this.unread?.[0] === context && this.unread[1] === context.request
    const problem = isUnread ? settingsProblem(context) : contextProblem(context)
    if (problem !== undefined) throw invalidRequest(`after the hooks, ${problem}`)
    const messages = isUnread ? this.unreadMessages(context) : this.editedMessages(context)
    const request = isUnread ? withoutMessages(context.request) : { ...context.request }
    request.messages = messages
    const tools = choose(context.tools, context.request.tools, this.source.tools ?? [])
    if (tools.length > 0 || request.tools !== undefined) request.tools = tools.slice()
    return request
  }

  private unreadMessages({ systemPrompt }: MiddlewareContext): Message[] {
    const { system, source } = this
    if (systemPrompt === system?.content) return source.messages
    return withSystemPrompt(systemPrompt, system ? source.messages.slice(1) : source.messages, system)
  }

  private editedMessages(context: MiddlewareContext): Message[] {
    const given = this.messages()
    const messages = choose(context.messages, context.request.messages ?? given, given)
    const problem = messagesProblem(messages)
    if (problem !== undefined) throw invalidRequest(`after the hooks, ${problem}`)
    return withSystemPrompt(context.systemPrompt, messages, this.system)
  }

  private messages(): Message[] {
    if (this.copies === undefined) {
      this.unread = undefined
      this.copies = this.source.messages.map(editable)
      if (this.system !== undefined) this.copies.shift()
    }
    return this.copies
  }

  /** All share these two functions: V8 gives up on fast objects, and on cheap collection, for closures here. */
  private static readonly COPY_ON_USE: PropertyDescriptor & ThisType<{ [LOAN]: Loan }> = {
    enumerable: true,
    configurable: true,
    get() {
      const loan = this[LOAN]
      if (loan.messages === UNREAD) loan.messages = loan.draft.messages().slice()
      return loan.messages
    },
    set(messages: Message[]) {
      this[LOAN].draft.unread = undefined
      this[LOAN].messages = messages
    },
  }
}

/** Copies the rest of a request, without reading its messages. The caller adds them. */
function withoutMessages(request: CompletionRequest): CompletionRequest {
  const twin: Record<string | symbol, unknown> = {}
  for (const key in request) if (key !== 'messages') twin[key] = request[key as keyof CompletionRequest]
  for (const key of Object.getOwnPropertySymbols(request)) if (key !== LOAN) twin[key] = Reflect.get(request, key)
  return twin as unknown as CompletionRequest
}

/** `original` is the message that the prompt came from, whose other fields are kept. */
export function withSystemPrompt(prompt: string | undefined, messages: Message[], original?: Message): Message[] {
  if (!prompt && !(original && prompt === original.content)) return messages.slice()
  return [
    prompt === original?.content ? (original as Message) : { ...original, role: 'system', content: prompt as string },
    ...messages,
  ]
}
