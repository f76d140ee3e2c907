/** Between the model response of the OpenAI Agents SDK, with its stream events, and a hookline response. */

import { type AgentOutputItem, type ModelResponse, type StreamEvent, Usage } from '@openai/agents'
import { type CompletionResponse, copy, type FinishReason } from '../../internal.js'
import { type EventWriter, type Readings, type ReplyCodec, readBlocks, usageOf } from '../kit/index.js'
import { ITEMS, NAME, writeItems } from './items.js'

/** The SDK has no finish reason. `finish` keeps the one that a stream or a rewritten reply would otherwise lose. */
export type Reply = ModelResponse & { finish?: FinishReason }

type Done = Extract<StreamEvent, { type: 'response_done' }>

const REASONS: Record<string, FinishReason | undefined> = {
  stop: 'stop',
  completed: 'stop',
  tool_calls: 'stop',
  length: 'length',
  max_output_tokens: 'length',
  content_filter: 'content_filter',
}

const reasonOf = (given: string | null | undefined): FinishReason => REASONS[given ?? ''] ?? 'error'

function finishOf({ finish, providerData: raw, output }: Reply): FinishReason {
  if (finish !== undefined) return finish
  if (raw?.choices !== undefined) return reasonOf(raw.choices[0]?.finish_reason)
  if (raw?.status !== undefined) return reasonOf(raw.incomplete_details?.reason ?? raw.status)
  return output.some((item) => 'status' in item && item.status === 'incomplete') ? 'length' : 'stop'
}

function read(reply: Reply): CompletionResponse {
  const { native, ...body } = readBlocks(ITEMS, reply.output)
  const finish = finishOf(reply)
  const { inputTokens, outputTokens } = reply.usage
  // The SDK shows usage that it was not told as zero.
  const usage = inputTokens + outputTokens > 0 ? usageOf(inputTokens, outputTokens) : undefined
  const finishReason = finish === 'stop' && body.toolCalls ? 'tool_calls' : finish
  return { id: reply.responseId ?? '', ...body, finishReason, ...(usage && { usage }) }
}

function plainUsage({ requestUsageEntries, ...usage }: Usage) {
  return { ...usage, requestUsageEntries: requestUsageEntries?.map((entry) => ({ ...entry })) }
}

export const CODEC: ReplyCodec<Reply> = {
  name: NAME,
  read,
  write({ usage, ...response }, template) {
    const [inputTokens, outputTokens] = [usage?.promptTokens ?? 0, usage?.completionTokens ?? 0]
    const isSame = template?.usage.inputTokens === inputTokens && template.usage.outputTokens === outputTokens
    return {
      ...template,
      responseId: response.id || undefined,
      output: writeItems(response, template?.output) as AgentOutputItem[],
      usage: isSame
        ? template.usage
        : new Usage({ inputTokens, outputTokens, totalTokens: inputTokens + outputTokens }),
      providerData: undefined,
      finish: response.finishReason,
    }
  },
  keep: (reply) => ({ ...reply, usage: plainUsage(reply.usage) }),
  restore: (kept) => ({ ...(kept as Reply), usage: new Usage((kept as Reply).usage) }),
  markCached: (reply) => ({ ...reply, providerData: { ...reply.providerData, hookline: { cached: true } } }),
}

export async function* readStream(events: AsyncIterable<StreamEvent>): Readings<Reply, StreamEvent> {
  const closing: StreamEvent[] = []
  let finish: FinishReason | undefined
  for await (const event of events) {
    if (event.type === 'response_done' || closing.length > 0) {
      closing.push(event)
    } else if (event.type === 'output_text_delta') {
      yield { event, delta: { content: event.delta } }
    } else {
      const raw = event.type === 'model' ? event.event : undefined
      const choice = raw?.choices?.[0]
      // A Chat Completions stream that is cut off ends like any other, but has had no finish reason.
      if (choice !== undefined && (choice.finish_reason || finish === undefined))
        finish = reasonOf(choice.finish_reason)
      const partial = Boolean(choice?.delta?.tool_calls ?? choice?.delta?.reasoning ?? raw?.delta)
      yield { event, echo: true, partial }
    }
  }
  if (closing.length === 0) return
  const { id, usage, ...response } = (closing[0] as Done).response
  yield { reply: { ...response, responseId: id, usage: new Usage(usage), finish }, closing }
}

export function eventWriter(emit: (event: StreamEvent) => void): EventWriter<Reply, StreamEvent> {
  let hasStarted = false
  const send = (event: StreamEvent): void => {
    if (!hasStarted && event.type !== 'response_started') emit({ type: 'response_started' })
    hasStarted = true
    emit(event)
  }
  return {
    pass: (event, isShared) => send(isShared ? copy(event) : event),
    write({ content }, template) {
      const itemId = template?.type === 'output_text_delta' ? template.itemId : undefined
      if (content) send({ type: 'output_text_delta', delta: content, ...(itemId && { itemId }) })
    },
    end({ responseId, usage, finish, ...rest }, closing) {
      const response = { ...rest, id: responseId ?? '', usage: plainUsage(usage) } as Done['response']
      for (const event of closing ?? [{ type: 'response_done', response }]) send(event)
    },
  }
}
