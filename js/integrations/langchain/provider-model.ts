/** A chat model that a hookline provider answers for. */

import type { CallbackManagerForLLMRun } from '@langchain/core/callbacks/manager'
import { BaseChatModel, type BindToolsInput } from '@langchain/core/language_models/chat_models'
import type { AIMessage, AIMessageChunk, BaseMessage } from '@langchain/core/messages'
import type { ChatGenerationChunk, ChatResult } from '@langchain/core/outputs'
import { Adapter, type Exchange } from '../../adapter/index.js'
import type { Provider } from '../../index.js'
import { unreached } from '../unreached.js'
import type { Content } from './blocks.js'
import { announce } from './model.js'
import { CODEC, chunkWriter } from './reply.js'
import { readRequest } from './request.js'
import type { Settings } from './target.js'

const WHERE = 'toLangChainModel'

type Fields = Settings & Pick<Provider, 'model'> & { adapter: Adapter }
type Options = BaseChatModel['ParsedCallOptions']

class ProviderModel extends BaseChatModel {
  /** So that it can be made again from its fields, when a hook changes its settings. */
  override lc_serializable = true
  readonly model: string | undefined
  private readonly fields: Fields

  constructor(fields: Fields) {
    super({})
    this.lc_kwargs = this.fields = fields
    this.model = fields.model
  }

  _llmType(): string {
    return 'hookline'
  }

  override bindTools(tools: BindToolsInput[], options?: object): ReturnType<BaseChatModel['withConfig']> {
    return this.withConfig({ tools, ...options } as Options)
  }

  async _generate(messages: BaseMessage[], options: Options): Promise<ChatResult> {
    const message = await this.fields.adapter.complete<AIMessage>(this.exchange(messages, options), unreached)
    return { generations: [{ message, text: message.text }] }
  }

  override _streamResponseChunks(
    messages: BaseMessage[],
    options: Options,
    run?: CallbackManagerForLLMRun,
  ): AsyncGenerator<ChatGenerationChunk> {
    const writer = (emit: (chunk: AIMessageChunk) => void) => chunkWriter(emit, () => {})
    return announce(this.fields.adapter.stream(this.exchange(messages, options), unreached, writer), run)
  }

  private exchange(messages: BaseMessage[], options: Options): Exchange<AIMessage> {
    const { adapter, temperature, maxTokens } = this.fields
    const given = options as Content
    const request = readRequest(messages, (given.tools ?? []) as object[], given.tool_choice, given)
    return {
      codec: CODEC,
      target: { name: WHERE, id: WHERE },
      request: { ...request, temperature, maxTokens },
      options: adapter.callOptions(undefined, options.signal),
      settings: () => [given],
    }
  }
}

/**
 * A LangChain chat model that `provider` answers for, such as a test's script.
 *
 * @example
 * const agent = createAgent({ model: toLangChainModel(scriptedProvider(['Hello'])) })
 */
export function toLangChainModel(provider: Provider): BaseChatModel {
  const adapter = new Adapter(WHERE, [], Adapter.answeredBy(WHERE, provider))
  return new ProviderModel({ adapter, model: provider.model })
}
