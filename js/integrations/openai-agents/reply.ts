/** Between the model response of the OpenAI Agents SDK, with its stream events, and a hookline response. */

import { type AgentOutputItem, type ModelResponse, type StreamEvent, Usage } from '@openai/agents'
import {
  Blocks,
  type Body,
  Data,
  type EventWriter,
  type Readings,
  type ReplyCodec,
  Vendor,
} from '../../adapter/index.js'
import type { CompletionResponse, Usage as Counts, FinishReason } from '../../index.js'
import { ITEMS, NAME, writeItems } from './items.js'

/** The SDK has no finish reason. The added fields keep what a stream or a rewritten reply would otherwise lose. */
export type Reply = ModelResponse & { finish?: string; model?: string; counts?: unknown }

type Done = Extract<StreamEvent, { type: 'response_done' }>

function finishOf({ finish, providerData: raw, output }: Reply, body: Body): FinishReason {
  if (finish !== undefined) return Vendor.finishReason(finish, body)
  if (raw?.choices !== undefined) return Vendor.finishReason(raw.choices[0]?.finish_reason, body)
  if (raw?.status !== undefined) return Vendor.finishReason(raw.incomplete_details?.reason ?? raw.status, body)
  return Vendor.finishReason(
    output.some((item) => 'status' in item && item.status === 'incomplete') ? 'length' : 'stop',
    body,
  )
}

const total = (details: Record<string, number>[] = [], key: string): number =>
  details.reduce((sum, each) => sum + (each[key] ?? 0), 0)

function readUsage({ usage, providerData, counts }: Reply): Counts | undefined {
  return (
    Vendor.readUsage(counts ?? providerData?.usage) ??
    Vendor.usageOf({
      promptTokens: usage.inputTokens,
      completionTokens: usage.outputTokens,
      totalTokens: usage.totalTokens,
      cacheReadTokens: total(usage.inputTokensDetails, 'cached_tokens'),
      cacheWriteTokens: total(usage.inputTokensDetails, 'cache_write_tokens'),
      reasoningTokens: total(usage.outputTokensDetails, 'reasoning_tokens'),
    })
  )
}

function writeUsage(usage: Counts | undefined): Usage {
  const { cacheReadTokens: cached_tokens = 0, cacheWriteTokens: cache_write_tokens = 0 } = usage ?? {}
  return new Usage({
    inputTokens: usage?.promptTokens,
    outputTokens: usage?.completionTokens,
    inputTokensDetails: { cached_tokens, cache_write_tokens },
    outputTokensDetails: { reasoning_tokens: usage?.reasoningTokens ?? 0 },
  })
}

function read(reply: Reply): CompletionResponse {
  const { native, ...body } = Blocks.read(ITEMS, reply.output)
  const { responseId: id = '', requestId, providerData, model = providerData?.model } = reply
  const usage = readUsage(reply)
  return {
    id,
    ...body,
    finishReason: finishOf(reply, body),
    ...(usage && { usage }),
    ...(typeof model === 'string' && { model }),
    ...(requestId && { requestId }),
  }
}

function plainUsage({ requestUsageEntries, ...usage }: Usage) {
  return { ...usage, requestUsageEntries: requestUsageEntries?.map((entry) => ({ ...entry })) }
}

export const CODEC: ReplyCodec<Reply> = {
  name: NAME,
  read,
  write({ usage, ...response }, template) {
    return {
      ...template,
      responseId: response.id || undefined,
      output: writeItems(response, template?.output) as AgentOutputItem[],
      usage: template && Data.equals(usage, readUsage(template)) ? template.usage : writeUsage(usage),
      requestId: response.requestId ?? template?.requestId,
      providerData: response.model === undefined ? undefined : { model: response.model },
      finish: response.finishReason,
      counts: undefined,
    }
  },
  keep: (reply) => ({ ...reply, usage: plainUsage(reply.usage) }),
  restore: (kept) => ({ ...(kept as Reply), usage: new Usage((kept as Reply).usage) }),
  markCached: (reply) => ({ ...reply, providerData: { ...reply.providerData, hookline: { cached: true } } }),
}

export async function* readStream(events: AsyncIterable<StreamEvent>): Readings<Reply, StreamEvent> {
  const closing: StreamEvent[] = []
  let finish: string | undefined
  let model: string | undefined
  let counts: unknown
  for await (const event of events) {
    if (event.type === 'response_done' || closing.length > 0) {
      closing.push(event)
    } else if (event.type === 'output_text_delta') {
      yield { event, delta: { content: event.delta } }
    } else {
      const raw = event.type === 'model' ? event.event : undefined
      const choice = raw?.choices?.[0]
      // A Chat Completions stream that is cut off ends like any other, but has had no finish reason.
      if (choice !== undefined) finish = choice.finish_reason || finish || ''
      model ??= raw?.model || undefined
      counts = raw?.usage ?? counts
      const partial = Boolean(choice?.delta?.tool_calls ?? choice?.delta?.reasoning ?? raw?.delta)
      yield { event, echo: true, partial }
    }
  }
  if (closing.length === 0) return
  const { id, usage, ...response } = (closing[0] as Done).response
  yield { reply: { ...response, responseId: id, usage: new Usage(usage), finish, model, counts }, closing }
}

export function eventWriter(emit: (event: StreamEvent) => void): EventWriter<Reply, StreamEvent> {
  let hasStarted = false
  const send = (event: StreamEvent): void => {
    if (!hasStarted && event.type !== 'response_started') emit({ type: 'response_started' })
    hasStarted = true
    emit(event)
  }
  return {
    pass: (event, isShared) => send(isShared ? Data.copy(event) : event),
    write({ content }, template) {
      const itemId = template?.type === 'output_text_delta' ? template.itemId : undefined
      if (content) send({ type: 'output_text_delta', delta: content, ...(itemId && { itemId }) })
    },
    end({ responseId, usage, finish, model, counts, ...rest }, closing) {
      const response = { ...rest, id: responseId ?? '', usage: plainUsage(usage) } as Done['response']
      for (const event of closing ?? [{ type: 'response_done', response }]) send(event)
    },
  }
}
