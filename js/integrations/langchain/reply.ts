/** Between LangChain's `AIMessage`, with its chunks, and a hookline response. */

import { randomUUID } from 'node:crypto'
import { AIMessage, AIMessageChunk, type AIMessageFields } from '@langchain/core/messages'
import { type CompletionResponse, copy, type FinishReason } from '../../internal.js'
import { type EventWriter, type Readings, type ReplyCodec, readBlocks, usageOf } from '../kit/index.js'
import { BLOCKS, blocksOf, type Content, fieldsOf, hasEchoes, NAME, writeFields } from './blocks.js'

/** Each provider package has its own field for the finish reason, and its own words. */
const FIELDS = ['normalized_finish_reason', 'finish_reason', 'stop_reason', 'finishReason', 'stopReason', 'done_reason']
const REASONS: [RegExp, FinishReason][] = [
  [/^(stop|stop_sequence|end_turn|complete|completed|tool_calls?|tool_use|function_call)$/i, 'stop'],
  [/^(length|max_tokens|context_exceeded|model_context_window_exceeded)$/i, 'length'],
  [/^(content_filter|refusal|safety|guardrail_intervened)$/i, 'content_filter'],
]

function finishOf({ response_metadata, additional_kwargs }: AIMessage): FinishReason {
  const metadata = response_metadata as Content
  const field = FIELDS.find((each) => metadata[each] ?? additional_kwargs[each])
  // A provider's package always gives a reason, unless its stream was cut off. A model of one's own need not.
  if (field === undefined) return metadata.model_provider === undefined ? 'stop' : 'error'
  const given = String(metadata[field] ?? additional_kwargs[field])
  return REASONS.find(([words]) => words.test(given))?.[1] ?? 'error'
}

function read(message: AIMessage): CompletionResponse {
  const { native, ...body } = readBlocks(BLOCKS, blocksOf(message))
  const finish = finishOf(message)
  const usage = usageOf(message.usage_metadata?.input_tokens, message.usage_metadata?.output_tokens)
  const finishReason = finish === 'stop' && body.toolCalls ? 'tool_calls' : finish
  return { id: message.id ?? '', ...body, finishReason, ...(usage && { usage }) }
}

export const CODEC: ReplyCodec<AIMessage> = {
  name: NAME,
  read,
  write(response, template) {
    const fields = writeFields(response, template, '')
    const { usage, finishReason } = response
    if (template === undefined || read(template).finishReason !== finishReason) {
      const normalized_finish_reason = finishReason === 'tool_calls' ? 'tool_call' : finishReason
      Object.assign(fields.response_metadata as Content, { finish_reason: finishReason, normalized_finish_reason })
    }
    const counts = usage && {
      input_tokens: usage.promptTokens,
      output_tokens: usage.completionTokens,
      total_tokens: usage.totalTokens,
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
    const { content, parts } = readBlocks(BLOCKS, blocksOf(event))
    const partial = Boolean(parts ?? (event.tool_call_chunks?.length || event.additional_kwargs.reasoning_content))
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
          new AIMessageChunk({ content: '', ...copy(fieldsOf(chunk)), tool_call_chunks: chunk.tool_call_chunks, id }),
        )
    },
    write: (delta, template) => send({ ...writeFields(delta, undefined, ''), id: template?.id }),
    end(reply) {
      if (!hasOwnChunks) send({ usage_metadata: reply.usage_metadata, response_metadata: reply.response_metadata })
      reply._updateId(id)
      finish(reply)
    },
    replay(reply) {
      send(copy(fieldsOf(reply)))
      reply._updateId(id)
      finish(reply)
    },
  }
}
