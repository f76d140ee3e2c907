/** A request on its way through the hooks: the context that they get, and the request that their changes make. */

import { copy, sameItems } from '../data.js'
import type { AttemptOptions, CompletionRequest, Message, Provider } from '../types.js'
import type { MiddlewareContext } from './middleware.js'
import type { Plan } from './plan.js'
import { contextProblem, invalidRequest, messagesProblem } from './shapes.js'

/** On a context that hookline made: its plan, and its draft. They are enumerable, so that they survive a spread. */
export const PLAN: unique symbol = Symbol('hookline.plan')
const DRAFT: unique symbol = Symbol('hookline.draft')

export type PlannedContext = MiddlewareContext & { [PLAN]?: Plan; [DRAFT]?: Draft }

export const draftOf = (context: PlannedContext): Draft | undefined => context[DRAFT]

/** The request that a context stands for. */
export const requestOf = (context: PlannedContext): CompletionRequest | undefined => context[DRAFT]?.close(context)

/** What a hook may edit in place without touching the caller's history. `metadata` stays the caller's own. */
export function editable(message: Message): Message {
  const twin = { ...message }
  if (twin.toolCalls !== undefined) twin.toolCalls = copy(twin.toolCalls)
  if (twin.parts !== undefined) twin.parts = copy(twin.parts)
  return twin
}

/** A request that its caller can no longer change. */
export function snapshot(request: CompletionRequest): CompletionRequest {
  const twin = { ...request, messages: request.messages.map(editable) }
  if (request.tools !== undefined) twin.tools = request.tools.slice()
  if (request.providerOptions !== undefined) twin.providerOptions = copy(request.providerOptions)
  return twin
}

/** The context has each list twice. The one in `request` counts only if it alone has changed. */
function choose<T>(direct: T[], inRequest: T[] | undefined, given: readonly T[]): T[] {
  return sameItems(direct, given) ? (inRequest ?? []) : direct
}

export class Draft {
  /** The caller's request. */
  source: CompletionRequest
  /** The caller's own messages, by which the cache remembers digests. */
  readonly originals: readonly Message[]
  readonly options: AttemptOptions
  /** Where the call's attempts go. Once it has ended, that is the one that answered or failed last. */
  provider: Provider | undefined
  /** When the engine began the call. The times in its record count from then. */
  startedAt: number | undefined
  /** The messages as the guardrails have passed them. */
  checked: Message[] | undefined
  readonly plan: Plan
  private system: Message | undefined
  /** The messages after the system prompt, as hooks got them. */
  private given: Message[] = []

  constructor(plan: Plan, source: CompletionRequest, options: AttemptOptions) {
    this.plan = plan
    this.source = source
    this.originals = source.messages
    this.options = options
  }

  /** Makes the context. A leading system message becomes its `systemPrompt`. */
  open(): PlannedContext {
    const { source, options } = this
    const request = snapshot(source)
    this.system = request.messages[0]?.role === 'system' ? request.messages.shift() : undefined
    this.given = request.messages.slice()
    const context = {
      messages: this.given.slice(),
      tools: source.tools?.slice() ?? [],
      systemPrompt: this.system?.content,
      metadata: options.metadata ?? {},
      request,
      signal: options.signal,
      principal: options.principal,
    } as PlannedContext
    context[PLAN] = this.plan
    context[DRAFT] = this
    return context
  }

  /** The request as the hooks have left it. */
  close(context: MiddlewareContext): CompletionRequest {
    const { given } = this
    const flaw = contextProblem(context)
    const messages = flaw === undefined ? choose(context.messages, context.request.messages ?? given, given) : given
    const problem = flaw ?? messagesProblem(messages)
    if (problem !== undefined) throw invalidRequest(`after the hooks, ${problem}`)
    const request = { ...context.request, messages: withSystemPrompt(context.systemPrompt, messages, this.system) }
    const tools = choose(context.tools, context.request.tools, this.source.tools ?? [])
    if (tools.length > 0 || request.tools !== undefined) request.tools = tools.slice()
    return request
  }
}

/** `original` is the message that the prompt came from, whose other fields are kept. */
export function withSystemPrompt(prompt: string | undefined, messages: Message[], original?: Message): Message[] {
  if (!prompt && !(original && prompt === original.content)) return messages.slice()
  return [
    prompt === original?.content ? (original as Message) : { ...original, role: 'system', content: prompt as string },
    ...messages,
  ]
}
