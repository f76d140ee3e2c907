/** Models that behave as those of LangChain's other provider packages do, on LangChain's own base class. */

import { BaseChatModel } from '@langchain/core/language_models/chat_models'
import { AIMessage, type AIMessageFields, type BaseMessage, HumanMessage } from '@langchain/core/messages'
import { type CompletionResponse, createRedactionMiddleware, createRetryMiddleware, type Middleware } from 'hookline'
import { toLangChainMiddleware } from 'hookline/langchain'
import { createAgent } from 'langchain'
import { expect, it } from 'vitest'

/** Like Gemini's package, it retries by its own `caller` and ignores a call's `maxRetries`. */
class Model extends BaseChatModel {
  readonly requests: BaseMessage[][] = []
  readonly #answer: () => Partial<AIMessageFields>

  constructor(answer: () => Partial<AIMessageFields>) {
    super({})
    this.#answer = answer
  }

  _llmType(): string {
    return 'test'
  }

  override bindTools(): this {
    return this
  }

  _generate(messages: BaseMessage[]) {
    return this.caller.call(async () => {
      this.requests.push(messages)
      return { generations: [{ text: '', message: new AIMessage({ content: 'Hi', ...this.#answer() }) }] }
    })
  }
}

const ask = (model: Model, list: Middleware[], message = new HumanMessage('Hello')) =>
  createAgent({ model, middleware: [toLangChainMiddleware(list)] }).invoke({ messages: [message] })

async function replyTo(fields: object): Promise<CompletionResponse | undefined> {
  let seen: CompletionResponse | undefined
  function afterResponse(reply: CompletionResponse): void {
    seen = reply
  }
  await ask(new Model(() => fields), [{ name: 'watcher', afterResponse }])
  return seen
}

it("stops a model's own retries for hookline's attempts, and for no other call", async () => {
  const model = new Model(() => {
    throw Object.assign(new Error('Overloaded'), { status: 503 })
  })
  await expect(ask(model, [createRetryMiddleware({ maxRetries: 2, baseDelayMs: 0 })])).rejects.toThrow('Overloaded')
  expect(model.requests).toHaveLength(3)
  expect(model.caller).toMatchObject({ maxRetries: 6 })
})

it.each([
  ['Bedrock, streamed', { messageStop: { stopReason: 'end_turn' } }, 'stop'],
  ['Bedrock, cut short', { messageStop: { stopReason: 'max_tokens' } }, 'length'],
  ['Bedrock, filtered', { stopReason: 'content_filtered' }, 'content_filter'],
  ['Gemini', { finishReason: 'RECITATION' }, 'content_filter'],
  ['Anthropic', { stop_reason: 'pause_turn' }, 'length'],
  ['a stream that gave it twice', { finish_reason: 'stopstop' }, 'stop'],
])('reads the finish reason of %s', async (_, metadata, reason) => {
  const reply = await replyTo({ response_metadata: { model_provider: 'vendor', ...metadata } })
  expect(reply?.finishReason).toBe(reason)
})

it("counts Gemini's thoughts, which are only in the total", async () => {
  const reply = await replyTo({ usage_metadata: { input_tokens: 10, output_tokens: 5, total_tokens: 1015 } })
  expect(reply?.usage).toEqual({ promptTokens: 10, completionTokens: 1005, totalTokens: 1015, reasoningTokens: 1000 })
})

it("counts Anthropic's compaction, which LangChain leaves out", async () => {
  const iterations = [
    { type: 'compaction', input_tokens: 180_000, output_tokens: 3500 },
    { type: 'message', input_tokens: 23, output_tokens: 10 },
  ]
  const reply = await replyTo({
    usage_metadata: { input_tokens: 23, output_tokens: 10, total_tokens: 33 },
    response_metadata: { usage: { iterations } },
  })
  expect(reply?.usage).toEqual({ promptTokens: 180_023, completionTokens: 3510, totalTokens: 183_533 })
})

it("redacts a message's further fields and unknown blocks", async () => {
  const model = new Model(() => ({}))
  const content = [{ type: 'document', context: 'From ada@example.com', source: { type: 'text', data: 'Notes' } }]
  const message = new HumanMessage({ content, additional_kwargs: { note: 'bob@example.com' } })
  await ask(model, [createRedactionMiddleware()], message)
  expect(JSON.stringify(model.requests).match(/\[EMAIL_|@/g)).toEqual(['[EMAIL_', '[EMAIL_'])
})

it('sends the messages as they were at the call', async () => {
  const model = new Model(() => ({}))
  const message = new HumanMessage('First')
  const meddler: Middleware = { name: 'meddler', beforeRequest: () => void Object.assign(message, { content: 'Late' }) }
  await ask(model, [meddler], message)
  expect(model.requests[0]?.map(({ content }) => content)).toEqual(['First'])
})
