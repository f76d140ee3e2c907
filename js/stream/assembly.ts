/** Between a reply and its chunks. */

import { copy } from '../data.js'
import type { CompletionResponse, StreamChunk } from '../types.js'

export function hasContent({ delta }: StreamChunk): boolean {
  return Boolean(delta.content || delta.toolCalls?.length || delta.parts?.length)
}

/** Adds chunks up to a reply, which shares nothing with them. It is complete once it has a `finishReason`. */
export class Assembly {
  readonly reply: Omit<CompletionResponse, 'finishReason'> & Partial<CompletionResponse> = { id: '', content: '' }

  add({ id, delta, finishReason, usage, cached, model, requestId }: StreamChunk): void {
    const { reply } = this
    reply.id ||= id ?? ''
    if (delta.content) reply.content += delta.content
    for (const call of delta.toolCalls ?? []) {
      reply.toolCalls ??= []
      reply.toolCalls.push(copy(call))
    }
    for (const part of delta.parts ?? []) {
      reply.parts ??= []
      reply.parts.push(copy(part))
    }
    if (finishReason) reply.finishReason = finishReason
    if (usage) reply.usage = copy(usage)
    if (cached) reply.cached = true
    if (model) reply.model = model
    if (requestId) reply.requestId = requestId
  }
}

/** Chunks that assemble to `reply`. */
export function chunksOf(reply: CompletionResponse): StreamChunk[] {
  const { id, content, toolCalls, parts, finishReason, usage, cached, model, requestId } = copy(reply)
  const deltas = [{ parts }, { content }, { toolCalls }]
  const chunks: StreamChunk[] = deltas.map((delta) => ({ id, delta })).filter(hasContent)
  chunks.push({
    id,
    delta: {},
    finishReason,
    ...(usage && { usage }),
    ...(model && { model }),
    ...(requestId && { requestId }),
  })
  return cached ? chunks.map((chunk) => ({ ...chunk, cached })) : chunks
}
