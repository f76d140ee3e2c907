/**
 * Keeps one `metadata` object for the steps of a run. The AI SDK shows a model nothing that names its run, and
 * `providerOptions` may belong to an agent that serves many callers. But the next step's prompt has the very object that
 * was a tool call's `providerMetadata`, while the messages that the caller gets have copies.
 */

import type { LanguageModelV4Middleware, LanguageModelV4CallOptions as Params } from '@ai-sdk/provider'
import { type Adapter, Data } from '../../adapter/index.js'
import type { Metadata } from '../../index.js'

interface Step {
  principal: string | undefined
  /** A copy of what `providerOptions` had. */
  given: Metadata | undefined
  metadata: Metadata
}

/** By the call's options, and then by the `providerMetadata` of the tool calls in its reply. */
const STEPS = new WeakMap<object, Step>()

/** Nothing if the call has that of `withMetadata`. */
export const metadataOf = (params: Params): Metadata | undefined => STEPS.get(params)?.metadata

function previousStep({ prompt }: Params): Step | undefined {
  const reply = prompt.at(-1)?.role === 'tool' ? prompt.findLast(({ role }) => role === 'assistant') : undefined
  if (reply?.role !== 'assistant') return undefined
  return reply.content.map(({ providerOptions }) => providerOptions && STEPS.get(providerOptions)).find(Boolean)
}

function stepOf(adapter: Adapter, params: Params): Step | undefined {
  const carrier = params.providerOptions?.hookline
  const { principal, metadata: found } = adapter.callOptions(carrier)
  if (found !== undefined && found !== carrier?.metadata) return undefined
  const previous = previousStep(params)
  const isSameRun = previous !== undefined && previous.principal === principal
  if (isSameRun && Data.equals(found, previous.given)) return previous
  // `prepareStep` may give other values. What hooks have added stays.
  const added = isSameRun ? Data.restOf(previous.metadata, ...Object.keys(previous.given ?? {})) : undefined
  const metadata = Object.assign(found ? {} : adapter.newMetadata(), added, Data.copy(found))
  return { principal, given: Data.copy(found), metadata }
}

/** Adds that to `inner`. */
export function withRuns(adapter: Adapter, inner: LanguageModelV4Middleware): LanguageModelV4Middleware {
  const { transformParams, wrapGenerate, wrapStream } = inner as Required<LanguageModelV4Middleware>
  const linked = <Part extends { type: string; providerMetadata?: object }>(part: Part, params: Params): Part => {
    const step = part.type === 'tool-call' ? STEPS.get(params) : undefined
    if (step === undefined) return part
    const mayBeUsed = adapter.actsOnTools || Object.keys(step.metadata).length > 0
    if (part.providerMetadata === undefined && !mayBeUsed) return part
    const providerMetadata = { ...part.providerMetadata }
    STEPS.set(providerMetadata, step)
    return { ...part, providerMetadata }
  }
  return {
    ...inner,
    async transformParams(call) {
      // Round an embedding model there is none.
      if (call.params.prompt === undefined) return call.params
      const step = stepOf(adapter, call.params)
      const params = { ...((await transformParams?.(call)) ?? call.params) }
      if (step !== undefined) STEPS.set(params, step)
      return params
    },
    async wrapGenerate(call) {
      const result = await wrapGenerate(call)
      return { ...result, content: result.content.map((part) => linked(part, call.params)) }
    },
    async wrapStream(call) {
      const result = await wrapStream(call)
      if (!call.params.tools?.length) return result
      const linking = new TransformStream({ transform: (part, parts) => parts.enqueue(linked(part, call.params)) })
      return { ...result, stream: result.stream.pipeThrough(linking) }
    },
  }
}
