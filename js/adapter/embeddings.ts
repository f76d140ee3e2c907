/** One call of a framework's embedding model, through the pipeline. */

import { copy, isRecord } from '../data.js'
import { EmbeddingCall, type EmbeddingSetting } from '../driver/embedding-call.js'
import {
  type EmbeddingInput,
  type EmbeddingReply,
  inputOf,
  messageFor,
  VECTORS,
  type Vector,
} from '../driver/embedding-request.js'
import { fingerprint } from '../driver/fingerprint.js'
import { redactNative } from '../driver/outgoing.js'
import { HooklineError, kindOf } from '../errors.js'
import { Draft } from '../pipeline/draft.js'
import type { Plan } from '../pipeline/plan.js'
import { invalidReply, invalidRequest } from '../pipeline/shapes.js'
import type { CallOptions, CompletionRequest, Provider } from '../types.js'
import { usageOf } from '../usage.js'
import { onBehalfOf, type Target } from './exchange.js'

export interface EmbeddingExchange<Input extends EmbeddingInput, Settings> {
  target: Target
  inputs: readonly Input[]
  /** What is sent beside the inputs, such as `dimensions`. It is part of each cache key, and is redacted. */
  settings: Settings
  /** Whatever else can change a vector, such as a request's headers. It is only part of the keys. */
  variant?: unknown
  /** From `adapter.callOptions`. */
  options: CallOptions
}

export interface Embedded<V extends Vector, Reply> {
  /** One for each input, in their order. */
  vectors: V[]
  /** What the vendor billed, if it said. Inputs that were not sent count for nothing. */
  tokens?: number
  model?: string
  requestId?: string
  /** The framework's own reply, for the inputs that were sent. There is none if the cache had them all. */
  reply?: Reply
}

/** Makes one attempt, with the inputs that are to be sent. */
export type Embed<Input, Settings, V extends Vector, Reply> = (
  inputs: Input[],
  settings: Settings,
  signal: AbortSignal | undefined,
) => PromiseLike<Embedded<V, Reply>>

const SENT: unique symbol = Symbol('hookline.embedded')

const PASSED_OVER =
  'does not see embedding calls, so it neither refuses them nor names their principal. ' +
  'Set embeddings: true on it to run its hooks for them too, or false to silence this'

function checkInputs(inputs: readonly unknown[], isRedacted: boolean): void {
  for (const [at, input] of inputs.entries()) {
    if (typeof input === 'string') continue
    if (!Array.isArray(input) || !input.every(Number.isSafeInteger)) {
      throw invalidRequest(`input ${at} must be a string or an array of tokens, not ${kindOf(input)}`)
    }
    if (isRedacted) throw invalidRequest(`input ${at} is an array of tokens, which redaction cannot read. Send text`)
  }
}

function isVector(vector: unknown): boolean {
  if (typeof vector === 'string') return vector !== ''
  if (!Array.isArray(vector)) return false
  for (let at = 0; at < vector.length; at++) if (typeof vector[at] !== 'number') return false
  return vector.length > 0
}

function vectorsProblem(vectors: unknown, count: number): string | undefined {
  if (!Array.isArray(vectors)) return `its embeddings must be an array, not ${kindOf(vectors)}`
  if (vectors.length !== count) return `it has ${vectors.length} embeddings for ${count} inputs`
  const at = vectors.findIndex((vector) => !isVector(vector))
  return at < 0 ? undefined : `embedding ${at} is not a list of numbers`
}

/** Whether a setting ties an input to its place in the batch: a list with an item for each, or late chunking. */
function bindsBatch(settings: unknown, count: number): boolean {
  if (Array.isArray(settings)) return settings.length === count
  if (!isRecord(settings)) return false
  return Object.entries(settings).some(([key, value]) =>
    /^late_?chunking$/i.test(key) ? Boolean(value) : bindsBatch(value, count),
  )
}

export async function embed<Input extends EmbeddingInput, Settings, V extends Vector, Reply>(
  plan: Plan,
  exchange: EmbeddingExchange<Input, Settings>,
  send: Embed<Input, Settings, V, Reply>,
): Promise<Embedded<V, Reply>> {
  type Embeddings = EmbeddingReply & { [SENT]?: Embedded<V, Reply> }
  const { target, inputs, options } = exchange
  if (!Array.isArray(inputs)) throw invalidRequest(`its inputs must be an array, not ${kindOf(inputs)}`)
  checkInputs(inputs, plan.order.redacts)
  plan.warn(plan.order.passedOver, 'HOOKLINE_EMBEDDINGS_UNSEEN', PASSED_OVER)
  const [settings, variant] = copy([exchange.settings, exchange.variant] as const)
  const provider: Provider = {
    ...target,
    id: `embeddings:${target.id}`,
    async complete(request, given): Promise<Embeddings> {
      setting.sent = request
      const sent = await send(request.messages.map(inputOf) as Input[], redactNative(request, settings), given?.signal)
      const { vectors, tokens, model, requestId } = sent
      const problem = vectorsProblem(vectors, request.messages.length)
      if (problem !== undefined) throw invalidReply(provider, problem)
      const usage = usageOf({ promptTokens: tokens })
      return { id: '', content: '', finishReason: 'stop', usage, model, requestId, [VECTORS]: vectors, [SENT]: sent }
    },
  }
  const request: CompletionRequest = { messages: Array.from(inputs, messageFor), embeddings: true, fallback: false }
  if (bindsBatch(settings, inputs.length)) request.cache = false
  const setting: EmbeddingSetting = {
    plan,
    provider,
    draft: new Draft(plan, request, options),
    anchors: [],
    variant: () => fingerprint({ messages: [], providerOptions: { settings, variant } }, []),
  }
  const answer: Embeddings = await onBehalfOf(options, () => new EmbeddingCall(setting).run(options.signal))
  const vectors = answer[VECTORS] as V[] | undefined
  if (vectors === undefined) {
    throw new HooklineError('INVALID_HOOK_RESULT', 'A layer answered an embedding call with a reply of its own')
  }
  return { ...(answer[SENT] ?? { tokens: 0 }), vectors }
}
