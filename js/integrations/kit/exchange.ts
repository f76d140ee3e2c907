/** One call of a framework's model, through the pipeline. */

import {
  type CallOptions,
  type CompletionResponse,
  currentPrincipal,
  Draft,
  isRefused,
  ModelCall,
  type Plan,
  type Provider,
  type Setting,
  type Tool,
  type ToolCall,
  withPrincipal,
} from '../../internal.js'
import { anchorsFor } from './anchors.js'
import { Replies, type ReplyCodec } from './reply.js'
import { forAnyProvider, forOwnModel, type TranslatedRequest, withTraits } from './request.js'

export interface Exchange<Reply> {
  plan: Plan
  codec: ReplyCodec<Reply>
  /** `id` names the endpoint and all that configures the model; `name` and `model` are for logs and prices. */
  target: Target
  request: TranslatedRequest
  /** Tools that the framework offers by other means, such as handoffs. Hooks do not see them, and fallbacks get them. */
  unlistedTools?: Tool[]
  /** From `callOptions`. */
  options: CallOptions
}

export type Target = Pick<Provider, 'name' | 'model' | 'credential' | 'url'> & { id: string }

/** Makes one attempt, with the request as the hooks have left it. */
export type Send<Result> = (request: TranslatedRequest, signal: AbortSignal | undefined) => Result

export function settingOf(
  { plan, codec, target, request, unlistedTools, options }: Exchange<unknown>,
  methods: Pick<Provider, 'complete' | 'stream'>,
): Setting {
  const provider = { ...target, id: `${codec.name}:${target.id}`, ...methods }
  const setting: Setting = { plan, provider, draft: new Draft(plan, withTraits(request), options) }
  if (plan.reroutes) setting.mend = (final) => forAnyProvider(final, unlistedTools)
  if (plan.order.sharesAttempts) setting.anchors = anchorsFor(request.messages)
  return setting
}

/** A framework's own carrier of the principal is not sent on, and the model may be one that another list wraps. */
export function onBehalfOf<T>({ principal }: CallOptions, work: () => T): T {
  return principal === undefined || principal === currentPrincipal() ? work() : withPrincipal(principal, work)
}

export async function complete<Reply>(exchange: Exchange<Reply>, send: Send<PromiseLike<Reply>>): Promise<Reply> {
  const replies = new Replies(exchange.codec)
  const call = new ModelCall(
    settingOf(exchange, {
      complete: async (request, options) => replies.toResponse(await send(forOwnModel(request), options?.signal)),
    }),
  )
  const response: CompletionResponse = await onBehalfOf(exchange.options, () => call.run(exchange.options.signal))
  const { afterResponse, wrapRequest } = exchange.plan
  const allowed = response.toolCalls ? disarm(response, withheldTools(exchange, call)) : response
  return replies.fromResponse(allowed, afterResponse.length + wrapRequest.length > 0).reply
}

/** The framework's tools that a hook has kept from the model. */
export function withheldTools({ plan, request }: Exchange<unknown>, call: ModelCall): string[] {
  if (!plan.hasModelHooks || request.tools === undefined) return []
  const offered = new Set(call.request.tools?.map(({ name }) => name))
  // A tool that access rules have kept back refuses its own calls.
  return request.tools.filter((tool) => !offered.has(tool.name) && !isRefused(plan, tool)).map(({ name }) => name)
}

/** A framework would run a tool that was not offered. Under a name that it does not know, the call is refused. */
export function disarm<T extends { toolCalls?: ToolCall[] }>(body: T, withheld: string[]): T {
  if (!body.toolCalls?.some(({ name }) => withheld.includes(name))) return body
  const rename = (call: ToolCall): ToolCall =>
    withheld.includes(call.name) ? { ...call, name: `not_offered_${call.name}`.slice(0, 64) } : call
  return { ...body, toolCalls: body.toolCalls.map(rename) }
}
