/** A model that follows a script. */

import {
  type CallOptions,
  type CompletionRequest,
  type CompletionResponse,
  ConfigurationError,
  chunksOf,
  copy,
  HooklineError,
  type MaybePromise,
  type Message,
  type Provider,
  type StreamChunk,
  type ToolCall,
} from '../internal.js'

/** The reply's text, some of its fields, or an error to throw. */
export type FixedReply =
  | string
  | Error
  | (Partial<Omit<CompletionResponse, 'toolCalls'>> & { toolCalls?: (Pick<ToolCall, 'name'> & Partial<ToolCall>)[] })

export type ScriptedReply =
  FixedReply | ((request: CompletionRequest, options: CallOptions) => MaybePromise<FixedReply>)

export interface ScriptedProvider extends Provider {
  /** Every request so far, as it was when it arrived. */
  readonly requests: CompletionRequest[]
  stream(request: CompletionRequest, options?: CallOptions): AsyncIterable<StreamChunk>
}

function complete(reply: FixedReply, number: number): CompletionResponse {
  if (reply instanceof Error) throw reply
  const { toolCalls, ...fields } = typeof reply === 'string' ? ({ content: reply } as CompletionResponse) : copy(reply)
  const calls = toolCalls?.map((call, at) => ({ id: `call_${number}_${at + 1}`, arguments: {}, ...call }))
  const finishReason = calls?.length ? 'tool_calls' : 'stop'
  return { id: `reply_${number}`, content: '', finishReason, ...fields, ...(calls && { toolCalls: calls }) }
}

/** Without the symbols by which an adapter finds a message's original, which a test's comparison would trip over. */
const bare = (message: Message): Message => Object.fromEntries(Object.entries(message)) as Message

/**
 * A provider that gives `replies` in order, and fails when they run out. It streams text word by word.
 *
 * @example
 * const provider = scriptedProvider([{ toolCalls: [{ name: 'weather', arguments: { city: 'Paris' } }] }, 'Sunny.'])
 */
export function scriptedProvider(replies: readonly ScriptedReply[]): ScriptedProvider {
  if (!Array.isArray(replies)) throw new ConfigurationError('scriptedProvider: `replies` must be an array')
  const requests: CompletionRequest[] = []
  const answer = async (request: CompletionRequest, options: CallOptions = {}): Promise<CompletionResponse> => {
    options.signal?.throwIfAborted()
    const number = requests.push({ ...request, messages: copy(request.messages).map(bare) })
    const reply: ScriptedReply | undefined = replies[number - 1]
    if (reply === undefined) {
      throw new HooklineError('SCRIPT_EXHAUSTED', `scriptedProvider has no reply for request ${number}`)
    }
    return complete(typeof reply === 'function' ? await reply(request, options) : reply, number)
  }
  return {
    name: 'scripted',
    requests,
    complete: answer,
    async *stream(request, options) {
      for (const chunk of chunksOf(await answer(request, options))) {
        const words = chunk.delta.content?.split(/(?<=\s)(?=\S)/)
        for (const each of words?.map((content) => ({ ...chunk, delta: { content } })) ?? [chunk]) {
          options?.signal?.throwIfAborted()
          yield each
        }
      }
    },
  }
}
