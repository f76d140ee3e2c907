/** One call of a framework's model, through the pipeline. */

import { ModelCall } from '../driver/model-call.js'
import type { Setting } from '../driver/provider-call.js'
import { Draft } from '../pipeline/draft.js'
import type { Plan } from '../pipeline/plan.js'
import { currentPrincipal, withPrincipal } from '../pipeline/principal.js'
import type { CallOptions, CompletionResponse, Provider, Tool } from '../types.js'
import { anchorsFor } from './anchors.js'
import { Replies, type ReplyCodec } from './reply.js'
import { forAnyProvider, forOwnModel, type TranslatedRequest, withTraits } from './request.js'

export interface Exchange<Reply> {
  codec: ReplyCodec<Reply>
  /** `id` names the endpoint and all that configures the model; `name` and `model` are for logs and prices. */
  target: Target
  request: TranslatedRequest
  /** Tools that the framework offers by other means, such as handoffs. Hooks do not see them, and fallbacks get them. */
  unlistedTools?: Tool[]
  /** From `adapter.callOptions`. */
  options: CallOptions
}

export type Target = Pick<Provider, 'name' | 'model' | 'credential' | 'url'> & { id: string }

/** Makes one attempt, with the request as the hooks have left it. */
export type Send<Result> = (request: TranslatedRequest, signal: AbortSignal | undefined) => Result

export function settingOf(
  plan: Plan,
  { codec, target, request, unlistedTools, options }: Exchange<unknown>,
  methods: Pick<Provider, 'complete' | 'stream'>,
): Setting {
  const provider = { ...target, id: `${codec.name}:${target.id}`, ...methods }
  const setting: Setting = { plan, provider, draft: new Draft(plan, withTraits(request), options), disarms: true }
  if (plan.reroutes) setting.mend = (final) => forAnyProvider(final, unlistedTools)
  if (plan.order.sharesAttempts) setting.anchors = anchorsFor(request.messages)
  return setting
}

/** A framework's own carrier of the principal is not sent on, and the model may be one that another list wraps. */
export function onBehalfOf<T>({ principal }: CallOptions, work: () => T): T {
  return principal === undefined || principal === currentPrincipal() ? work() : withPrincipal(principal, work)
}

export async function complete<Reply>(
  plan: Plan,
  exchange: Exchange<Reply>,
  send: Send<PromiseLike<Reply>>,
): Promise<Reply> {
  const replies = new Replies(exchange.codec)
  const call = new ModelCall(
    settingOf(plan, exchange, {
      complete: async (request, options) => replies.toResponse(await send(forOwnModel(request), options?.signal)),
    }),
  )
  const response: CompletionResponse = await onBehalfOf(exchange.options, () => call.run(exchange.options.signal))
  const { afterResponse, wrapRequest } = plan
  return replies.fromResponse(response, afterResponse.length + wrapRequest.length > 0).reply
}
