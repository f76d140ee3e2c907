/** Between the AI SDK's result of a model call and a hookline response. */

import type { LanguageModelV4FinishReason, LanguageModelV4GenerateResult as Result } from '@ai-sdk/provider'
import { Blocks, Data, type ReplyCodec, Vendor } from '../../adapter/index.js'
import type { CompletionResponse, FinishReason, Usage } from '../../index.js'
import { NAME, REPLY, withoutEchoes } from './blocks.js'

type Unified = LanguageModelV4FinishReason['unified']

const UNIFIED: Record<FinishReason, Unified> = {
  stop: 'stop',
  tool_calls: 'tool-calls',
  length: 'length',
  content_filter: 'content-filter',
  error: 'error',
}

function readUsage({ inputTokens, outputTokens, raw }: Result['usage']): Usage | undefined {
  return (
    Vendor.readUsage(raw) ??
    Vendor.usageOf({
      promptTokens: inputTokens.total,
      completionTokens: outputTokens.total,
      cacheReadTokens: inputTokens.cacheRead,
      cacheWriteTokens: inputTokens.cacheWrite,
      reasoningTokens: outputTokens.reasoning,
    })
  )
}

function read({ content, finishReason, usage, response }: Result): CompletionResponse {
  const { native, ...body } = Blocks.read(REPLY, content)
  const { unified, raw } = finishReason
  const word = unified === 'other' || raw === 'pause_turn' ? raw : unified
  const reply: CompletionResponse = { id: response?.id ?? '', ...body, finishReason: Vendor.finishReason(word, body) }
  const tokens = readUsage(usage)
  const headers = response?.headers
  const requestId = headers?.['x-request-id'] ?? headers?.['request-id'] ?? headers?.['x-amzn-requestid']
  if (tokens !== undefined) reply.usage = tokens
  if (response?.modelId) reply.model = response.modelId
  if (requestId) reply.requestId = requestId
  return reply
}

function writeUsage(usage: Usage | undefined, old: Result['usage'] | undefined): Result['usage'] {
  if (old && Data.equals(usage, readUsage(old))) return old
  const { cacheReadTokens: cacheRead, cacheWriteTokens: cacheWrite, reasoningTokens: reasoning } = usage ?? {}
  const noCache = usage && usage.promptTokens - (cacheRead ?? 0) - (cacheWrite ?? 0)
  const text = usage && usage.completionTokens - (reasoning ?? 0)
  return {
    inputTokens: { total: usage?.promptTokens, noCache, cacheRead, cacheWrite },
    outputTokens: { total: usage?.completionTokens, text, reasoning },
  }
}

export const CODEC: ReplyCodec<Result> = {
  name: NAME,
  read,
  write(response, template) {
    const old = template && read(template)
    const isSameEnd = template !== undefined && old?.finishReason === response.finishReason
    return {
      content: Blocks.write(REPLY, response, template?.content),
      finishReason: isSameEnd ? template.finishReason : { unified: UNIFIED[response.finishReason], raw: undefined },
      usage: writeUsage(response.usage, template?.usage),
      structuredOutputText: old?.content === response.content ? template?.structuredOutputText : undefined,
      providerMetadata: withoutEchoes(template?.providerMetadata),
      request: template?.request,
      response: {
        ...template?.response,
        id: response.id || undefined,
        modelId: response.model ?? template?.response?.modelId,
        body: undefined,
      },
      warnings: template?.warnings ?? [],
    }
  },
  // Headers describe one HTTP exchange, and can hold cookies.
  keep: ({ request, response, ...result }) => ({ ...result, response: { ...response, headers: undefined } }),
  restore: (kept) => kept as Result,
  markCached: (result) => ({ ...result, providerMetadata: { ...result.providerMetadata, hookline: { cached: true } } }),
}
