/** Between Genkit's model response, with its chunks, and a hookline response. */

import type { GenerateResponseChunkData as Chunk, GenerateResponseData as Reply } from 'genkit'
import { type CompletionResponse, copy, type FinishReason, isPlain, isRecord } from '../../internal.js'
import { type EventWriter, type Reading, type ReplyCodec, readBlocks, usageOf, writeBlocks } from '../kit/index.js'
import { NAME, PARTS } from './blocks.js'

const REASONS: Record<string, FinishReason | undefined> = { stop: 'stop', length: 'length', blocked: 'content_filter' }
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

function read(reply: Reply): CompletionResponse {
  // A plugin always gives a reason with a message. A model of one's own need not.
  const { message, finishReason = reply.finishReason ?? (message ? 'stop' : '') } = bestOf(reply)
  const { native, ...body } = readBlocks(PARTS, message?.content ?? [])
  const reason = REASONS[finishReason] ?? 'error'
  const usage = usageOf(reply.usage?.inputTokens, reply.usage?.outputTokens)
  return {
    id: '',
    ...body,
    finishReason: reason === 'stop' && body.toolCalls ? 'tool_calls' : reason,
    ...(usage && { usage }),
  }
}

const ifPlain = (value: unknown): unknown => (isRecord(value) && !isPlain(value) ? undefined : value)

export const CODEC: ReplyCodec<Reply> = {
  name: NAME,
  read,
  write(response, template = {}) {
    const { raw, custom, candidates, ...rest } = template
    const { message, finishReason } = bestOf(template)
    const { usage } = response
    return {
      ...rest,
      message: { ...message, role: 'model', content: writeBlocks(PARTS, response, message?.content) },
      finishReason:
        (read(template).finishReason === response.finishReason && finishReason) ||
        NATIVE_REASONS[response.finishReason],
      usage: usage && {
        ...template.usage,
        inputTokens: usage.promptTokens,
        outputTokens: usage.completionTokens,
        totalTokens: usage.totalTokens,
      },
    }
  },
  keep: ({ request, raw, custom, ...reply }) => ({ ...reply, raw: ifPlain(raw), custom: ifPlain(custom) }),
  restore: (kept) => kept as Reply,
  markCached: (reply) => ({
    ...reply,
    custom: { ...(isRecord(reply.custom) && reply.custom), hookline: { cached: true } },
  }),
}

export function readChunk(event: Chunk): Reading<Chunk> {
  const texts = event.content.filter(({ text }) => text !== undefined)
  const delta = event.aggregated ? {} : { content: texts.map(({ text }) => text).join('') }
  const partial = texts.length < event.content.length || event.aggregated
  return { event, delta, partial, echo: partial || event.custom !== undefined }
}

export const chunkWriter = (emit: (chunk: Chunk) => void): EventWriter<Reply, Chunk> => ({
  pass: (chunk, isShared) => emit(isShared ? copy(chunk) : chunk),
  write: (delta) => emit({ content: writeBlocks(PARTS, delta) }),
  // The reply is returned, and not streamed.
  end: () => {},
  replay: (reply) => emit({ content: copy(bestOf(reply).message?.content ?? []) }),
})
