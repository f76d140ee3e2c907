/**
 * Tells which question an AI SDK answer is to. The AI SDK names a question only after it has asked the tool, and shows
 * a denial only to the model. So the model's side marks each call, and the mark comes back with either answer.
 */

import { randomUUID } from 'node:crypto'
import type {
  LanguageModelV4CallOptions,
  LanguageModelV4Middleware,
  LanguageModelV4Prompt,
  SharedV4ProviderMetadata,
} from '@ai-sdk/provider'
import type { ModelMessage } from 'ai'
import { type Adapter, Data, type PersonsAnswer, type Ticket, Tools } from '../../adapter/index.js'
import { isTagged, tagger, tagOf, untagged, withoutTag } from './call-ids.js'

type Marked = { type: string; toolCallId?: string; providerOptions?: SharedV4ProviderMetadata | undefined }

function markOf({ providerOptions }: Marked): Ticket | undefined {
  const { ticket, issuedAt } = providerOptions?.hookline ?? {}
  const isMark = typeof ticket === 'string' && Number.isSafeInteger(issuedAt) && (issuedAt as number) >= 0
  return isMark ? { name: ticket, issuedAt: issuedAt as number } : undefined
}

function withMark<
  Part extends { type: string; providerExecuted?: boolean; providerMetadata?: SharedV4ProviderMetadata },
>(part: Part): Part {
  if (part.type !== 'tool-call' || part.providerExecuted) return part
  return {
    ...part,
    providerMetadata: { ...part.providerMetadata, hookline: { ticket: randomUUID(), issuedAt: Date.now() } },
  }
}

/** Marks and tags are for neither the provider nor the cache key. The AI SDK copies a call's to its result. */
function withoutMarks(prompt: LanguageModelV4Prompt): LanguageModelV4Prompt {
  const bare = (part: Marked): Marked =>
    untagged(
      markOf(part)
        ? { ...part, providerOptions: Data.restOf(part.providerOptions as object, 'hookline') as never }
        : part,
    )
  return prompt.map((message) =>
    typeof message.content !== 'string' && message.content.some((part) => markOf(part) || isTagged(part))
      ? ({ ...message, content: message.content.map(bare) } as typeof message)
      : message,
  )
}

/** The person's answer about a call, if these messages resume it. */
export function answerIn(
  messages: ModelMessage[],
  toolCallId: string,
): { answer: PersonsAnswer; ticket: Ticket } | undefined {
  const last = messages.at(-1)
  const answers = last?.role === 'tool' ? last.content.filter((part) => part.type === 'tool-approval-response') : []
  if (answers.length === 0) return undefined
  const parts = messages.flatMap(({ role, content }) =>
    role === 'assistant' && typeof content !== 'string' ? content : [],
  )
  const asked = parts.findLast((part) => part.type === 'tool-approval-request' && part.toolCallId === toolCallId)
  const given = answers.find(
    ({ approvalId }) => asked?.type === 'tool-approval-request' && asked.approvalId === approvalId,
  )
  if (given === undefined) return undefined
  const call = parts.findLast((part) => part.type === 'tool-call' && part.toolCallId === toolCallId)
  // A cache round the model repeats its marks, so only the AI SDK's own id names the question.
  const mark = call && markOf(call)
  const ticket = { name: String(given.approvalId), mark: mark?.name, issuedAt: mark?.issuedAt, tag: tagOf(toolCallId) }
  return { answer: { approved: given.approved, reason: given.reason }, ticket }
}

/** The calls of the latest reply in these messages, and whether each has been asked about and not answered. */
export function latestCalls(messages: ModelMessage[]): { toolCallId: string; toolName: string; isOpen: boolean }[] {
  const at = messages.findLastIndex(({ role }) => role === 'assistant')
  const parts = messages
    .slice(at)
    .flatMap(({ content }): Exclude<ModelMessage['content'], string>[number][] =>
      typeof content === 'string' ? [] : content,
    )
  const answered = new Set(parts.flatMap((part) => (part.type === 'tool-approval-response' ? part.approvalId : [])))
  const open = new Set(
    parts.flatMap((part) =>
      part.type === 'tool-approval-request' && !answered.has(part.approvalId) ? part.toolCallId : [],
    ),
  )
  for (const part of parts) if (part.type === 'tool-result') open.delete(part.toolCallId)
  return parts.flatMap((part) => (part.type === 'tool-call' ? { ...part, isOpen: open.has(part.toolCallId) } : []))
}

async function recordDenials(adapter: Adapter, params: LanguageModelV4CallOptions): Promise<void> {
  const { prompt, providerOptions, abortSignal } = params
  const at = prompt.findLastIndex(({ role }) => role === 'assistant')
  const results = prompt.slice(at + 1).flatMap(({ role, content }) => (role === 'tool' ? content : []))
  const denied = new Map<string, string | undefined>()
  for (const part of results) {
    if (part.type === 'tool-result' && part.output.type === 'execution-denied')
      denied.set(part.toolCallId, part.output.reason)
  }
  if (denied.size === 0) return
  const options = adapter.callOptions(providerOptions?.hookline, abortSignal)
  for (const part of prompt.flatMap(({ role, content }) => (role === 'assistant' ? content : [])).reverse()) {
    if (part.type !== 'tool-call' || !denied.has(part.toolCallId)) continue
    const [mark, reason] = [markOf(part), denied.get(part.toolCallId)]
    denied.delete(part.toolCallId)
    const toolCall = Tools.callWith(
      withoutTag(part.toolCallId),
      part.toolName,
      Data.isRecord(part.input) ? part.input : { input: part.input },
    )
    await adapter.pauses.deny(
      { toolCall, options, isResumed: true, find: () => undefined },
      {
        ticket: mark && {
          ...mark,
          tag: tagOf(part.toolCallId),
          reason: typeof reason === 'string' ? reason : undefined,
        },
      },
    )
  }
}

/** Adds the model's side of approval to `inner`, if the list asks for any. */
export function withApproval(adapter: Adapter, inner: LanguageModelV4Middleware): LanguageModelV4Middleware {
  const { wrapGenerate, wrapStream } = inner
  if (!adapter.asksApproval || wrapGenerate === undefined || wrapStream === undefined) return inner
  const marker = (): ReturnType<typeof tagger> => {
    const tagged = adapter.pauses.involveStaff ? tagger() : undefined
    return (part) => withMark(tagged?.(part) ?? part)
  }
  return {
    ...inner,
    async transformParams({ params }) {
      // Round an embedding model there is none.
      if (params.prompt === undefined) return params
      await recordDenials(adapter, params)
      return { ...params, prompt: withoutMarks(params.prompt) }
    },
    async wrapGenerate(call) {
      const result = await wrapGenerate(call)
      return { ...result, content: result.content.map(marker()) }
    },
    async wrapStream(call) {
      const result = await wrapStream(call)
      const mark = marker()
      const marking = new TransformStream({ transform: (part, parts) => parts.enqueue(mark(part)) })
      return { ...result, stream: result.stream.pipeThrough(marking) }
    },
  }
}
