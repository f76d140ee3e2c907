/** Between LangChain's `AIMessage`, with its chunks, and a hookline response. */

import { randomUUID } from 'node:crypto'
import { AIMessage, AIMessageChunk, type AIMessageFields } from '@langchain/core/messages'
import {
  Blocks,
  type Body,
  Data,
  type EventWriter,
  type Readings,
  type ReplyCodec,
  Vendor,
} from '../../adapter/index.js'
import type { CompletionResponse, ToolCall, Usage } from '../../index.js'
import { BLOCKS, blocksOf, type Content, fieldsOf, hasEchoes, NAME, writeFields } from './blocks.js'

/** Each provider package has its own field for the finish reason, and its own words. */
const FIELDS = ['finish_reason', 'stop_reason', 'finishReason', 'stopReason', 'done_reason']

const recordAt = (holder: Content, key: string): Content => (Data.isRecord(holder[key]) ? holder[key] : {})
const firstText = (...values: unknown[]): string | undefined =>
  values.find((value): value is string => typeof value === 'string' && value !== '')

function reasonGiven({ response_metadata, additional_kwargs }: AIMessage): unknown {
  const metadata = response_metadata as Content
  const normalized = metadata.normalized_finish_reason
  const given = firstText(
    normalized !== 'other' && normalized !== 'unknown' && normalized,
    ...FIELDS.flatMap((each) => [metadata[each], additional_kwargs[each]]),
    recordAt(metadata, 'messageStop').stopReason,
    recordAt(metadata, 'incomplete_details').reason,
    metadata.status,
  )
  // A provider's package always gives a reason, unless its stream was cut off. A model of one's own need not.
  return given ?? (metadata.model_provider === undefined ? 'stop' : undefined)
}

function readUsage({ usage_metadata: usage, response_metadata }: AIMessage): Usage | undefined {
  const { cache_read = 0, cache_creation = 0 } = usage?.input_token_details ?? {}
  const raw = recordAt(response_metadata as Content, 'usage')
  // Anthropic's own counts say more than LangChain's. From a stream they come without these two.
  const plain = usage && {
    input_tokens: usage.input_tokens - cache_read - cache_creation,
    output_tokens: usage.output_tokens,
  }
  return (
    ('cache_creation' in raw || 'iterations' in raw ? Vendor.readUsage({ ...plain, ...raw }) : undefined) ??
    Vendor.usageOf({
      promptTokens: usage?.input_tokens,
      completionTokens: usage?.output_tokens,
      totalTokens: usage?.total_tokens,
      cacheReadTokens: cache_read,
      cacheWriteTokens: cache_creation,
      reasoningTokens: usage?.output_token_details?.reasoning,
    })
  )
}

/** Some packages keep the reasoning in `additional_kwargs`, and not in the content. Its part has this provider. */
const ASIDE = `${NAME}:additional_kwargs`

function reasoningAside({ additional_kwargs: kwargs }: AIMessage): string | undefined {
  const { summary } = recordAt(kwargs, 'reasoning')
  const summaries = Array.isArray(summary) ? summary.map((each: Content | null) => each?.text ?? '').join('\n\n') : ''
  return firstText(kwargs.reasoning_content, kwargs.reasoning, summaries)
}

function read(message: AIMessage): CompletionResponse {
  const { native, ...body } = Blocks.read(BLOCKS, blocksOf(message))
  const aside = reasoningAside(message)
  if (aside !== undefined) body.parts = [...(body.parts ?? []), { type: 'reasoning', text: aside, provider: ASIDE }]
  const metadata = message.response_metadata as Content
  const usage = readUsage(message)
  const model = firstText(metadata.model, metadata.model_name, message.additional_kwargs.model)
  const requestId = firstText(recordAt(metadata, '$metadata').requestId)
  return {
    id: message.id ?? '',
    ...body,
    finishReason: Vendor.finishReason(reasonGiven(message), body),
    ...(usage && { usage }),
    ...(model && { model }),
    ...(requestId && { requestId }),
  }
}

/** The agent ends in silence at a call among `invalid_tool_calls`. It answers one to an unknown tool with an error. */
function withRefusals<T extends Body>(body: T, template?: AIMessage): T {
  const refuse = (call: ToolCall): ToolCall => {
    const { id, name, invalidArguments: refused } = call
    if (refused === undefined || template?.invalid_tool_calls?.some((each) => each.id === id)) return call
    return { id, name: `refused_${name}`.slice(0, 64), arguments: { refused } }
  }
  return body.toolCalls === undefined ? body : { ...body, toolCalls: body.toolCalls.map(refuse) }
}

export const CODEC: ReplyCodec<AIMessage> = {
  name: NAME,
  read,
  write(response, template) {
    const fields = writeFields(withRefusals(response, template), template, '')
    const { usage, finishReason, parts } = response
    if (template && reasoningAside(template) && !parts?.some((part) => 'provider' in part && part.provider === ASIDE)) {
      fields.additional_kwargs =
        Data.restOf(fields.additional_kwargs as Content, 'reasoning_content', 'reasoning') ?? {}
    }
    if (template === undefined || read(template).finishReason !== finishReason) {
      const normalized_finish_reason = finishReason === 'tool_calls' ? 'tool_call' : finishReason
      Object.assign(fields.response_metadata as Content, { finish_reason: finishReason, normalized_finish_reason })
    }
    if (template === undefined && response.model) (fields.response_metadata as Content).model_name = response.model
    const counts = usage && {
      input_tokens: usage.promptTokens,
      output_tokens: usage.completionTokens,
      total_tokens: usage.totalTokens,
      ...(template === undefined && {
        input_token_details: { cache_read: usage.cacheReadTokens ?? 0, cache_creation: usage.cacheWriteTokens ?? 0 },
        output_token_details: { reasoning: usage.reasoningTokens ?? 0 },
      }),
    }
    return new AIMessage({ ...fields, usage_metadata: counts && { ...template?.usage_metadata, ...counts } })
  },
  keep: fieldsOf,
  restore: (kept) => new AIMessage({ ...(kept as AIMessageFields) }),
  markCached(message) {
    // In a graph's state, a message replaces an earlier one that has its id.
    message._updateId(randomUUID())
    message.response_metadata.hookline = { cached: true }
    return message
  },
}

export async function* readStream(
  chunks: PromiseLike<AsyncIterable<AIMessageChunk>>,
): Readings<AIMessage, AIMessageChunk> {
  let whole: AIMessageChunk | undefined
  for await (const event of await chunks) {
    whole = whole?.concat(event) ?? event
    const { content, parts } = Blocks.read(BLOCKS, blocksOf(event))
    const partial = Boolean(parts ?? (event.tool_call_chunks?.length || reasoningAside(event)))
    yield { event, delta: { content }, partial, echo: partial || hasEchoes(event) }
  }
  // A model that cannot stream gives a whole message as its only chunk.
  if (whole !== undefined) yield { reply: whole as unknown as AIMessage }
}

/** Gives the chunks and the reply one id, by which the graph knows not to send the reply again. */
export function chunkWriter(
  emit: (chunk: AIMessageChunk) => void,
  finish: (reply: AIMessage) => void,
): EventWriter<AIMessage, AIMessageChunk> {
  let id: string | undefined
  let hasOwnChunks = false
  let calls = 0
  const send = ({ tool_calls = [], invalid_tool_calls, ...fields }: AIMessageFields): void => {
    id ??= fields.id ?? randomUUID()
    const tool_call_chunks = tool_calls.map(({ args, ...call }) => {
      return { ...call, type: 'tool_call_chunk', args: JSON.stringify(args), index: calls++ } as const
    })
    emit(new AIMessageChunk({ content: '', ...fields, id, tool_call_chunks }))
  }
  return {
    pass(chunk, isShared) {
      hasOwnChunks = true
      id ??= (isShared ? undefined : chunk.id) ?? randomUUID()
      if (!AIMessageChunk.isInstance(chunk)) send(fieldsOf(chunk))
      else if (chunk.id === id) emit(chunk)
      else
        emit(
          new AIMessageChunk({
            content: '',
            ...Data.copy(fieldsOf(chunk)),
            tool_call_chunks: chunk.tool_call_chunks,
            id,
          }),
        )
    },
    write: (delta, template) => send({ ...writeFields(withRefusals(delta), undefined, ''), id: template?.id }),
    end(reply) {
      if (!hasOwnChunks) send({ usage_metadata: reply.usage_metadata, response_metadata: reply.response_metadata })
      reply._updateId(id)
      finish(reply)
    },
    replay(reply) {
      send(Data.copy(fieldsOf(reply)))
      reply._updateId(id)
      finish(reply)
    },
  }
}
