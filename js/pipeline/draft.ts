/** A request on its way through the hooks: the context that they get, and the request that their changes make. */

import { copy, sameItems } from '../data.js'
import type { Tool } from '../tools/tool.js'
import type { CallOptions, CompletionRequest, Message, Provider } from '../types.js'
import type { MiddlewareContext } from './middleware.js'
import type { Plan } from './plan.js'
import { contextProblem, invalidRequest, messagesProblem } from './shapes.js'

/** On a context that hookline made: its plan, and its draft. They are enumerable, so that they survive a spread. */
export const PLAN: unique symbol = Symbol('hookline.plan')
const DRAFT: unique symbol = Symbol('hookline.draft')

export type PlannedContext = MiddlewareContext & { [PLAN]?: Plan; [DRAFT]?: Draft }

/** The provider that a call's attempts go to. Once `next` has settled, it is the one that answered or failed last. */
export const providerOf = (context: PlannedContext): Provider | undefined => context[DRAFT]?.provider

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
  private messages: Message[] = []
  private tools: readonly Tool[] = []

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
    const messages = source.messages.map(editable)
    if (this.system !== undefined) messages.shift()
    this.messages = messages
    this.tools = source.tools ?? []
    const request = { ...source, messages: messages.slice() }
    if (source.tools !== undefined) request.tools = source.tools.slice()
    if (source.providerOptions !== undefined) request.providerOptions = copy(source.providerOptions)
    return {
      messages: messages.slice(),
      tools: this.tools.slice(),
      systemPrompt: this.system?.content,
      metadata: options.metadata ?? {},
      request,
      signal: options.signal,
      principal: options.principal,
      [PLAN]: this.plan,
      [DRAFT]: this,
    }
  }

  /** The request as the hooks have left it. */
  close(context: MiddlewareContext): CompletionRequest {
    const shapeProblem = contextProblem(context)
    if (shapeProblem !== undefined) throw invalidRequest(`after the hooks, ${shapeProblem}`)
    const messages = choose(context.messages, context.request.messages ?? this.messages, this.messages)
    const problem = messagesProblem(messages)
    if (problem !== undefined) throw invalidRequest(`after the hooks, ${problem}`)
    const request = { ...context.request, messages: withSystemPrompt(context.systemPrompt, messages, this.system) }
    const tools = choose(context.tools, context.request.tools, this.tools)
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
