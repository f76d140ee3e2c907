/** Between Genkit's model response, with its chunks, and a hookline response. */

import type { GenerateResponseChunkData as Chunk, GenerateResponseData as Reply } from 'genkit'
import { Blocks, Data, type EventWriter, type Reading, type ReplyCodec, Vendor } from '../../adapter/index.js'
import type { CompletionResponse, Usage } from '../../index.js'
import { NAME, PARTS } from './blocks.js'

const NATIVE_REASONS = {
  stop: 'stop',
  tool_calls: 'stop',
  length: 'length',
  content_filter: 'blocked',
  error: 'other',
} as const

/** Older plugins answer with candidates. */
const bestOf = (reply: Reply): Pick<Reply, 'message' | 'finishReason'> =>
  reply.message ? reply : (reply.candidates?.[0] ?? reply)

/** The vendor's own reply, which a plugin leaves in one of two fields. */
interface Raw {
  id?: string
  model?: string
  modelVersion?: string
  usage?: unknown
  choices?: { finish_reason?: string }[]
  _request_id?: string
}

const rawOf = ({ raw, custom }: Reply): Raw => (Data.isRecord(raw) ? raw : Data.isRecord(custom) ? custom : {})

function readUsage(reply: Reply): Usage | undefined {
  const { inputTokens, outputTokens, totalTokens, thoughtsTokens, cachedContentTokens } = reply.usage ?? {}
  return (
    Vendor.readUsage(rawOf(reply).usage) ??
    Vendor.usageOf({
      promptTokens: inputTokens,
      // Gemini counts thoughts apart from the output. A total shows whether this plugin does.
      completionTokens: totalTokens ? outputTokens : (outputTokens ?? 0) + (thoughtsTokens ?? 0),
      totalTokens,
      cacheReadTokens: cachedContentTokens,
      reasoningTokens: thoughtsTokens,
    })
  )
}

function reasonGiven(reply: Reply): string | undefined {
  // A background model answers with an operation that is under way.
  if ('done' in reply || 'operation' in reply) return 'pending'
  // A plugin always gives a reason with a message. A model of one's own need not.
  const { message, finishReason = reply.finishReason ?? (message && 'stop') } = bestOf(reply)
  const isVague = finishReason === 'other' || finishReason === 'unknown'
  return isVague ? rawOf(reply).choices?.[0]?.finish_reason : finishReason
}

function read(reply: Reply): CompletionResponse {
  const { native, ...body } = Blocks.read(PARTS, bestOf(reply).message?.content ?? [])
  const { id = '', modelVersion, model = modelVersion, _request_id: requestId } = rawOf(reply)
  const usage = readUsage(reply)
  return {
    id: typeof id === 'string' ? id : '',
    ...body,
    finishReason: Vendor.finishReason(reasonGiven(reply), body),
    ...(usage && { usage }),
    ...(typeof model === 'string' && { model }),
    ...(requestId && { requestId }),
  }
}

const ifPlain = (value: unknown): unknown => (Data.isRecord(value) && !Data.isPlain(value) ? undefined : value)

export const CODEC: ReplyCodec<Reply> = {
  name: NAME,
  read,
  write(response, template = {}) {
    const { raw, custom, candidates, ...rest } = template
    const { message, finishReason } = bestOf(template)
    const { usage } = response
    return {
      ...rest,
      // Genkit has no field for the model that answered.
      ...(response.model && { custom: { model: response.model } }),
      message: { ...message, role: 'model', content: Blocks.write(PARTS, response, message?.content) },
      finishReason:
        (read(template).finishReason === response.finishReason && finishReason) ||
        NATIVE_REASONS[response.finishReason],
      usage: usage && {
        ...template.usage,
        inputTokens: usage.promptTokens,
        outputTokens: usage.completionTokens,
        totalTokens: usage.totalTokens,
        cachedContentTokens: usage.cacheReadTokens,
        thoughtsTokens: usage.reasoningTokens,
      },
    }
  },
  keep: ({ request, raw, custom, ...reply }) => ({ ...reply, raw: ifPlain(raw), custom: ifPlain(custom) }),
  restore: (kept) => kept as Reply,
  markCached: (reply) => ({
    ...reply,
    custom: { ...(Data.isRecord(reply.custom) && reply.custom), hookline: { cached: true } },
  }),
}

export function readChunk(event: Chunk): Reading<Chunk> {
  const texts = event.content.filter(({ text }) => text !== undefined)
  const delta = event.aggregated ? {} : { content: texts.map(({ text }) => text).join('') }
  const partial = texts.length < event.content.length || event.aggregated
  return { event, delta, partial, echo: partial || event.custom !== undefined }
}

export const chunkWriter = (emit: (chunk: Chunk) => void): EventWriter<Reply, Chunk> => ({
  pass: (chunk, isShared) => emit(isShared ? Data.copy(chunk) : chunk),
  write: (delta) => emit({ content: Blocks.write(PARTS, delta) }),
  // The reply is returned, and not streamed.
  end: () => {},
  replay: (reply) => emit({ content: Data.copy(bestOf(reply).message?.content ?? []) }),
})
