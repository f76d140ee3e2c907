/** Between the AI SDK's result of a model call and a hookline response. */

import type { LanguageModelV4FinishReason, LanguageModelV4GenerateResult as Result } from '@ai-sdk/provider'
import type { CompletionResponse, FinishReason, Usage } from '../../internal.js'
import { type ReplyCodec, readBlocks, usageOf, writeBlocks } from '../kit/index.js'
import { NAME, REPLY, withoutEchoes } from './blocks.js'

type Unified = LanguageModelV4FinishReason['unified']

const UNIFIED: Record<FinishReason, Unified> = {
  stop: 'stop',
  tool_calls: 'tool-calls',
  length: 'length',
  content_filter: 'content-filter',
  error: 'error',
}
const REASONS = new Map(Object.entries(UNIFIED).map(([ours, theirs]) => [theirs, ours as FinishReason]))

function read({ content, finishReason, usage, response }: Result): CompletionResponse {
  const { native, ...body } = readBlocks(REPLY, content)
  const reply: CompletionResponse = {
    id: response?.id ?? '',
    ...body,
    finishReason: REASONS.get(finishReason.unified) ?? 'error',
  }
  const tokens = usageOf(usage.inputTokens.total, usage.outputTokens.total)
  if (tokens !== undefined) reply.usage = tokens
  return reply
}

function writeUsage(usage: Usage | undefined, old: Result['usage'] | undefined): Result['usage'] {
  const [input, output] = [usage?.promptTokens, usage?.completionTokens]
  if (old && old.inputTokens.total === input && old.outputTokens.total === output) return old
  return {
    inputTokens: { total: input, noCache: undefined, cacheRead: undefined, cacheWrite: undefined },
    outputTokens: { total: output, text: undefined, reasoning: undefined },
  }
}

export const CODEC: ReplyCodec<Result> = {
  name: NAME,
  read,
  write(response, template) {
    const old = template && read(template)
    const isSameEnd = template !== undefined && old?.finishReason === response.finishReason
    return {
      content: writeBlocks(REPLY, response, template?.content),
      finishReason: isSameEnd ? template.finishReason : { unified: UNIFIED[response.finishReason], raw: undefined },
      usage: writeUsage(response.usage, template?.usage),
      structuredOutputText: old?.content === response.content ? template?.structuredOutputText : undefined,
      providerMetadata: withoutEchoes(template?.providerMetadata),
      request: template?.request,
      response: { ...template?.response, id: response.id || undefined, body: undefined },
      warnings: template?.warnings ?? [],
    }
  },
  // Headers describe one HTTP exchange, and can hold cookies.
  keep: ({ request, response, ...result }) => ({ ...result, response: { ...response, headers: undefined } }),
  restore: (kept) => kept as Result,
  markCached: (result) => ({ ...result, providerMetadata: { ...result.providerMetadata, hookline: { cached: true } } }),
}
