/** A chat model under a list of its own, for the calls that other middleware make past the agent's model. */

import { BaseChatModel, type BindToolsInput } from '@langchain/core/language_models/chat_models'
import { AIMessageChunk, type BaseMessage } from '@langchain/core/messages'
import type { ChatResult } from '@langchain/core/outputs'
import { AsyncLocalStorageProviderSingleton } from '@langchain/core/singletons'
import { Adapter, type AdapterOptions, Check, Data } from '../../adapter/index.js'
import type { MiddlewareList } from '../../index.js'
import type { Content } from './blocks.js'
import { Guard } from './guard.js'
import { Bound, type Step } from './model.js'
import { AgentModel, isChatModel } from './target.js'

const WHERE = 'wrapLangChainModel'

/** What a graph puts among the options of a model that one of its nodes calls. */
const OF_GRAPH = ['context', 'store', 'writer', 'interrupt', 'executionInfo', 'serverInfo', 'control', 'heartbeat']

type Options = BaseChatModel['ParsedCallOptions']
type Setup = Pick<Step, 'adapter' | 'model' | 'id'>

class WrappedModel extends BaseChatModel {
  readonly model: unknown
  readonly #setup: Setup

  constructor(setup: Setup) {
    super({})
    this.#setup = setup
    this.model = setup.model.chat.model
  }

  _llmType(): string {
    return 'hookline'
  }

  override get profile(): BaseChatModel['profile'] {
    return this.#setup.model.chat.profile
  }

  override bindTools(tools: BindToolsInput[], options?: object): ReturnType<BaseChatModel['withConfig']> {
    return this.withConfig({ tools, ...options } as Options)
  }

  /** LangChain's default offers the schema as a tool, and leaves the model free not to call it. */
  override withStructuredOutput(...given: unknown[]): never {
    const bindTools = (tools: BindToolsInput[]): unknown => this.bindTools(tools, { tool_choice: 'any' })
    return Reflect.apply(super.withStructuredOutput, { bindTools }, given) as never
  }

  async _generate(messages: BaseMessage[], { signal, ...options }: Options): Promise<ChatResult> {
    const { context, configurable } = AsyncLocalStorageProviderSingleton.getRunnableConfig() ?? {}
    const { tools = [], ...given }: Content = Data.restOf(options, ...OF_GRAPH) ?? {}
    const step = { ...this.#setup, context, thread: String(configurable?.thread_id ?? ''), guard: new Guard() }
    // The run's callbacks hear of this model's reply, and not of the one that the hooks have yet to see.
    const message = await new Bound(step, tools as object[], given).invoke(messages, { signal, callbacks: [] })
    // LangChain reads structured output only from a chunk.
    const { content, id, additional_kwargs, response_metadata, tool_calls, invalid_tool_calls, usage_metadata } =
      message
    const fields = { content, id, additional_kwargs, response_metadata, tool_calls, invalid_tool_calls, usage_metadata }
    return { generations: [{ message: new AIMessageChunk(fields), text: message.text }] }
  }
}

let needsNoWarning = false

/** LangChain shows one middleware nothing of another's model calls. Only a summary gives one away, afterwards. */
export function warnOfSummary([first, second]: BaseMessage[]): void {
  if (needsNoWarning || ![first, second].some((each) => each?.additional_kwargs.lc_source === 'summarization')) return
  needsNoWarning = true
  process.emitWarning(
    `summarizationMiddleware has sent the conversation to its model past hookline. Give it ${WHERE}(model, list)`,
    { type: 'HooklineWarning', code: 'HOOKLINE_UNWRAPPED_MODEL' },
  )
}

/**
 * Puts a chat model under hookline middleware, for LangChain middleware that call a model of their own. Inside an
 * agent, its calls have the run's principal.
 *
 * @example
 * summarizationMiddleware({ model: wrapLangChainModel(new ChatOpenAI({ model: 'gpt-5-mini' }), [createCacheMiddleware()]) })
 */
export function wrapLangChainModel(
  model: BaseChatModel,
  middleware: MiddlewareList,
  options: AdapterOptions = {},
): BaseChatModel {
  Check.value(WHERE, 'model', model, Check.required(Check.rule('a chat model', isChatModel)))
  const adapter = new Adapter(WHERE, middleware, options)
  needsNoWarning = true
  return new WrappedModel({ adapter, model: new AgentModel(model), id: options.id })
}
