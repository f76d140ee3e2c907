/**
 * Stands in for the agent's model.
 *
 * `wrapModelCall` sees neither the stream nor the final tools and response format, and what it returns is not parsed
 * as structured output. A model sees all of these, so the pipeline runs there.
 */

import type { CallbackManagerForLLMRun } from '@langchain/core/callbacks/manager'
import { BaseChatModel } from '@langchain/core/language_models/chat_models'
import type { AIMessage, AIMessageChunk, BaseMessage } from '@langchain/core/messages'
import { ChatGenerationChunk, type ChatResult } from '@langchain/core/outputs'
import type { Runnable, RunnableConfig } from '@langchain/core/runnables'
import {
  type Adapter,
  Data,
  type Exchange,
  Messages,
  type Offer,
  type Snapshot,
  Tools,
  type TranslatedRequest,
  Vendor,
  type Via,
} from '../../adapter/index.js'
import { type Content, fieldsOf, NAME, withFields } from './blocks.js'
import type { Guard } from './guard.js'
import { CODEC, chunkWriter, readStream } from './reply.js'
import { FORM, readRequest, writeChoice, writeFormat, writeHistory } from './request.js'
import { withoutRetries } from './retries.js'
import type { AgentModel } from './target.js'

export const WHERE = 'toLangChainMiddleware'

export interface Step {
  adapter: Adapter
  model: AgentModel
  id: string | undefined
  /** The caller's `context`. */
  context: unknown
  thread: string
  guard: Guard
}

/** Gives `chunks` as a chat model does, which tells the run's callbacks of each. */
export async function* announce(
  chunks: AsyncIterable<AIMessageChunk>,
  run?: CallbackManagerForLLMRun,
): AsyncGenerator<ChatGenerationChunk> {
  for await (const message of chunks) {
    const chunk = new ChatGenerationChunk({ message, text: message.text })
    yield chunk
    await run?.handleLLMNewToken(chunk.text, undefined, undefined, undefined, undefined, { chunk })
  }
}

/** Tells the run's callbacks, which feed the graph's streams, of the chunks that have passed the pipeline. */
class Announcer extends BaseChatModel {
  private readonly model: BaseChatModel
  private readonly chunks: AsyncIterable<AIMessageChunk>

  constructor(model: BaseChatModel, chunks: AsyncIterable<AIMessageChunk>) {
    super({})
    this.model = model
    this.chunks = chunks
  }

  _llmType(): string {
    return 'hookline'
  }

  override getLsParams(options: this['ParsedCallOptions']): ReturnType<BaseChatModel['getLsParams']> {
    return this.model.getLsParams(options)
  }

  override _streamResponseChunks(_messages: unknown, _options: unknown, run?: CallbackManagerForLLMRun) {
    return announce(this.chunks, run)
  }

  async _generate(messages: unknown, options: unknown, run?: CallbackManagerForLLMRun): Promise<ChatResult> {
    let whole: ChatGenerationChunk | undefined
    for await (const chunk of this._streamResponseChunks(messages, options, run)) whole = whole?.concat(chunk) ?? chunk
    return { generations: whole ? [whole] : [] }
  }
}

/** By the rule that LangChain's models go by. */
function wantsChunks({ callbacks }: RunnableConfig, chat: Content): boolean {
  const handlers = (Array.isArray(callbacks) ? callbacks : (callbacks?.handlers ?? [])) as Content[]
  return handlers.some(
    (each) =>
      each.lc_prefer_streaming || each.lc_prefer_chat_model_stream_events || (chat.streaming && each.handleLLMNewToken),
  )
}

const writeTool = (offer: Offer): object => ({ type: 'function', function: offer })

function redacted(request: TranslatedRequest, message: BaseMessage): BaseMessage {
  const fields = fieldsOf(message)
  const clean = Vendor.redact(request, fields)
  return clean === fields ? message : withFields(message, clean)
}

/** What `bindTools` gives: as much of a runnable as the agent uses. */
export class Bound {
  readonly lc_runnable = true
  private readonly step: Step
  private readonly tools: object[]
  private readonly options: Content

  constructor(step: Step, tools: object[], options: Content) {
    this.step = step
    this.tools = tools
    this.options = options
  }

  invoke(natives: BaseMessage[], config: RunnableConfig = {}): Promise<AIMessage> {
    return this.step.guard.admit(() => this.call(Messages.snapshot(natives, FORM), config))
  }

  private async call(history: Snapshot<BaseMessage>, config: RunnableConfig): Promise<AIMessage> {
    const natives = history.messages
    const { adapter, model, id, context } = this.step
    const options = Data.copy(this.options)
    const inForce = model.optionsWith(options)
    const source: TranslatedRequest = {
      ...readRequest(natives, this.tools, options.tool_choice, inForce),
      ...model.settings,
      native: { [NAME]: Data.restOf(options, 'maxRetries') },
    }
    const call = adapter.callOptions(context, config.signal)
    const target = model.target(id)
    const exchange: Exchange<AIMessage> = {
      codec: CODEC,
      target,
      targetOfMember: (member) => (member === model.chat ? target : model.sibling(member)?.target(undefined)),
      request: source,
      options: call,
      settings: () => [model.chat, inForce],
      thread: this.step.thread,
    }
    const attempt = <T>(
      request: TranslatedRequest,
      via: Via,
      send: (bound: Runnable, messages: BaseMessage[]) => T,
    ): T => {
      const chosen = (via.member && model.sibling(via.member)) ?? model
      const { toolChoice, responseFormat, providerOptions } = request
      const given: Content = { ...chosen.binding?.kwargs, ...options, ...providerOptions }
      if (toolChoice !== source.toolChoice) given.tool_choice = writeChoice(toolChoice)
      if (responseFormat && responseFormat !== source.responseFormat) Object.assign(given, writeFormat(responseFormat))
      if (adapter.ownsAttempts) given.maxRetries = 0
      const chat = chosen.chatWith(request)
      const tools = Tools.write(request.tools, writeTool)
      const bound = chosen.bind(chat, Vendor.redact(request, tools), Vendor.redact(request, given))
      const [name, modelName] = [chat._llmType(), typeof chat.model === 'string' ? chat.model : undefined]
      // With this option, Bedrock's package uses up the marks by itself.
      const target = name === 'chat_bedrock_converse' && given.cache_control ? undefined : { name, model: modelName }
      const written = history.settle(writeHistory(request.messages, source.messages, target) ?? natives)
      const messages = adapter.redacts ? written.map((message) => redacted(request, message)) : written
      return adapter.ownsAttempts ? withoutRetries(chat, () => send(bound, messages)) : send(bound, messages)
    }
    if (!wantsChunks(config, model.chat)) {
      return adapter.complete(exchange, (request, signal, via) =>
        attempt(request, via, (bound, messages) => bound.invoke(messages, { ...config, signal })),
      )
    }
    // The model gets no callbacks, or its own chunks would reach the graph's streams past the hooks.
    const open = (request: TranslatedRequest, signal: AbortSignal | undefined, via: Via) =>
      readStream(
        attempt(request, via, (bound, messages) => bound.stream(messages, { ...config, signal, callbacks: [] })),
      )
    let reply: AIMessage | undefined
    const chunks = adapter.stream(exchange, open, (emit: (chunk: AIMessageChunk) => void) =>
      chunkWriter(emit, (whole) => {
        reply = whole
      }),
    )
    await new Announcer(model.chat, chunks).invoke(natives, { ...config, runName: model.chat.getName() })
    return reply as AIMessage
  }
}

/** The agent's model to any middleware that looks at it, but for the calls that the agent makes. */
export function standIn(step: Step): BaseChatModel {
  const { chat } = step.model
  const bindTools = (tools: object[], options: Content = {}): Bound => new Bound(step, tools, options)
  return new Proxy(chat, {
    get(_, key) {
      if (key === 'bindTools') return bindTools
      const value = chat[key as string]
      return typeof value === 'function' && key !== 'constructor' ? value.bind(chat) : value
    },
  })
}
