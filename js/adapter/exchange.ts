/** One call of a framework's model, through the pipeline. */

import { demandIn } from '../driver/demands.js'
import { ModelCall } from '../driver/model-call.js'
import { redactNative } from '../driver/outgoing.js'
import type { Setting } from '../driver/provider-call.js'
import { type Resend, resendOf } from '../driver/resend.js'
import { Draft } from '../pipeline/draft.js'
import type { Plan } from '../pipeline/plan.js'
import { currentPrincipal, withPrincipal } from '../pipeline/principal.js'
import type { AttemptOptions, CallOptions, CompletionResponse, Provider, Tool, ToolCall } from '../types.js'
import type { Adapter } from './adapter.js'
import { anchorsFor } from './anchors.js'
import { overhearing } from './overhear.js'
import { noteCalls } from './provenance.js'
import { Replies, type ReplyCodec } from './reply.js'
import { forAnyProvider, forOwnModel, type TranslatedRequest, withTraits } from './request.js'
import { SETTINGS, settingsIn } from './settings.js'

export interface Exchange<Reply> {
  codec: ReplyCodec<Reply>
  /** `id` names the endpoint and all that configures the model; `name` and `model` are for logs and prices. */
  target: Target
  request: TranslatedRequest
  /** Tools that the framework offers by other means, such as handoffs. Hooks do not see them, and fallbacks get them. */
  unlistedTools?: Tool[]
  /** From `adapter.callOptions`. */
  options: CallOptions
  /** Answers in place of the framework's model, as a fallback would, so that nothing is sent. */
  answerer?: Provider
  /** For a pool: names a member that is one of the framework's own models. For the call's own model it gives `target`. */
  targetOfMember?(member: object): Target | undefined
  /** Set if `send` calls `onHeaders`. Otherwise the headers are taken from Node's `fetch`. */
  reportsHeaders?: boolean
  /** The records that hold settings such as `topP` or `stop`, in any spelling, for another provider to get. */
  settings?(): unknown[]
  /** Those that the call's own model reads and that are not in `request`, if they are not the same as `settings`. */
  ownSettings?(): unknown[]
  /** Whether that model, as a fallback or a pool's member, gets `ownSettings`. By default, those of `targetOfMember` in a pool do. */
  keepsSettings?(model: object): boolean
  /** Names the conversation, if its tool calls can name it too. */
  thread?: string | undefined
  /** Set if the id of the reply is all that its tool calls know of it. */
  threadIsReply?: boolean
  /** Set if `options` come from a place that tool calls cannot read. */
  hasOwnCarrier?: boolean
  /** The adapter that runs the tool of that name, where tools are wrapped apart from the model. */
  adapterOf?(tool: string): Adapter | undefined
}

/** Is told of a reply's tool calls before the framework is. */
export type Hear = (call: ModelCall, toolCalls: readonly ToolCall[], replyId: string) => void

export type Target = Pick<Provider, 'name' | 'model' | 'credential' | 'url'> & { id: string }

/** What a pool asks of one attempt. */
export interface Via extends Pick<AttemptOptions, 'onHeaders'> {
  /** The model to call in place of the call's own. It is one that `targetOfMember` has named. */
  member: object | undefined
  /** Set if a request that is sent again has to pass the list's limits again. */
  resend?: Resend | undefined
}

/** A method of a provider that is built on a framework's model, which gives that model. */
export const NATIVE_MODEL: unique symbol = Symbol.for('hookline.nativeModel')

const nativeModelOf = (given: { [NATIVE_MODEL]?(): object }): object => given[NATIVE_MODEL]?.() ?? given

/** Makes one attempt, with the request as the hooks have left it. */
export type Send<Result> = (request: TranslatedRequest, signal: AbortSignal | undefined, via: Via) => Result

export function settingOf(
  plan: Plan,
  {
    codec,
    target,
    request,
    unlistedTools,
    options,
    answerer,
    targetOfMember,
    settings,
    ownSettings = settings,
    keepsSettings,
  }: Exchange<unknown>,
  methodsFor: (member: object | undefined) => Pick<Provider, 'complete' | 'stream'>,
): Setting {
  const provider = answerer ?? { ...target, id: `${codec.name}:${target.id}`, ...methodsFor(undefined) }
  const setting: Setting = { plan, provider, draft: new Draft(plan, withTraits(request), options), disarms: true }
  if (plan.reroutes || answerer !== undefined) {
    const shared = settingsIn(settings?.() ?? [])
    setting.mend = (final) => ({ ...forAnyProvider(final, unlistedTools), [SETTINGS]: redactNative(final, shared) })
  }
  if (plan.reroutes && targetOfMember !== undefined) {
    setting.nativeMember = (given) => {
      const member = nativeModelOf(given)
      const other = targetOfMember(member)
      if (other === target) return provider
      return other && { ...other, id: `${codec.name}:${other.id}`, ...methodsFor(member) }
    }
  }
  const demand = plan.reroutes ? demandIn(ownSettings?.() ?? []) : undefined
  if (demand !== undefined) {
    setting.droppedBy = (other, isPooled) => {
      const model = nativeModelOf(other)
      const isKept = keepsSettings?.(model) ?? (isPooled && targetOfMember?.(model) !== undefined)
      return isKept || other === provider ? undefined : demand
    }
  }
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
  hear: Hear,
): Promise<Reply> {
  const replies = new Replies(exchange.codec)
  const call = new ModelCall(
    settingOf(plan, exchange, (member) => ({
      async complete(request, options = {}) {
        const { signal, onHeaders } = options
        const attempt = () => send(forOwnModel(request), signal, { member, onHeaders, resend: resendOf(options) })
        return replies.toResponse(await overhearing(exchange.reportsHeaders ? undefined : onHeaders, attempt))
      },
    })),
  )
  const response: CompletionResponse = await onBehalfOf(exchange.options, () => call.run(exchange.options.signal))
  noteCalls(plan, exchange, response.toolCalls)
  if (response.toolCalls) hear(call, response.toolCalls, response.id)
  const { afterResponse, wrapRequest } = plan
  return replies.fromResponse(response, afterResponse.length + wrapRequest.length > 0).reply
}
