/** The agent's own model: what tells it from others, and how it is given tools and settings. */

import type { BaseChatModel } from '@langchain/core/language_models/chat_models'
import type { AIMessageChunk, BaseMessage } from '@langchain/core/messages'
import { type Runnable, RunnableBinding } from '@langchain/core/runnables'
import { Data, Identity, type Target, type TranslatedRequest, Vendor } from '../../adapter/index.js'
import { type CompletionRequest, ConfigurationError } from '../../index.js'
import type { Content } from './blocks.js'

type Chat = BaseChatModel & Content
export type Settings = Pick<CompletionRequest, 'temperature' | 'maxTokens'>

/** What a package may have taken from the environment, and so is not among its constructor's arguments. */
const CONNECTION = /url|endpoint|host|region|location|project|deployment|instance|version|organization|api_?key/i
/** Arguments that do not change a reply. */
const BOOKKEEPING = [
  'callbacks',
  'callbackManager',
  'cache',
  'tags',
  'metadata',
  'verbose',
  'onFailedAttempt',
  'maxRetries',
]

type Whereabouts = Pick<Target, 'id' | 'credential' | 'url'>

const IDS = new WeakMap<object, { fields: unknown[]; identity: Whereabouts }>()

/** Gemini's `useCachedContent` puts content that the vendor holds ahead of every prompt. */
const cachedContentOf = ({ client }: Chat): unknown => (Data.isRecord(client) ? client.cachedContent : undefined)

/** A serializable model promises that its arguments describe it. Any other is known only as the object that it is. */
function identify(chat: Chat): Whereabouts {
  if (!chat.lc_serializable) return { id: Identity.ofObject(chat) }
  const fields = Object.values(chat)
  let known = IDS.get(chat)
  if (known === undefined || !Data.sameItems(known.fields, fields)) {
    // The vendor's client has its settings from the environment too.
    const client = Data.isRecord(chat.clientConfig) ? chat.clientConfig : {}
    const connection = Object.fromEntries(
      Object.entries({ ...client, ...chat }).filter(
        ([key, value]) => typeof value === 'string' && CONNECTION.test(key),
      ),
    )
    const parts = [
      Data.restOf(chat.lc_kwargs, ...BOOKKEEPING),
      chat._identifyingParams(),
      connection,
      chat.defaultOptions,
    ]
    const url = Identity.publicUrl(
      connection.baseURL ?? connection.baseUrl ?? connection.apiUrl ?? connection.serverURL,
    )
    known = { fields, identity: { ...Identity.of([...parts, cachedContentOf(chat)]), url } }
    IDS.set(chat, known)
  }
  return known.identity
}

const numberOr = (value: unknown): number | undefined => (typeof value === 'number' && value >= 0 ? value : undefined)

const chatIn = (model: object): Chat => (RunnableBinding.isRunnableBinding(model) ? model.bound : model) as Chat
const isChat = (chat: Chat): boolean => typeof chat._llmType === 'function' && typeof chat.bindTools === 'function'

export const isChatModel = (model: unknown): boolean => Data.isRecord(model) && isChat(chatIn(model))

export class AgentModel {
  readonly chat: Chat
  readonly settings: Settings
  readonly binding: RunnableBinding<unknown, unknown> | undefined

  /** Without a binding of its own, it takes `inherited`. */
  constructor(model: object, inherited?: AgentModel['binding']) {
    this.binding = RunnableBinding.isRunnableBinding(model) ? model : inherited
    this.chat = chatIn(model)
    if (!isChat(this.chat)) {
      throw new ConfigurationError(
        "toLangChainMiddleware: the agent's model must be a chat model with `bindTools`, not a chain",
      )
    }
    const { temperature, maxTokens, maxOutputTokens } = this.chat
    this.settings = { temperature: numberOr(temperature), maxTokens: numberOr(maxTokens ?? maxOutputTokens) }
  }

  /** A pool's member, if it is a chat model. */
  sibling(member: object): AgentModel | undefined {
    return isChatModel(member) ? new AgentModel(member, this.binding) : undefined
  }

  target(id: string | undefined): Target {
    const { chat, binding } = this
    const name = chat._llmType()
    const model = typeof chat.model === 'string' ? chat.model : undefined
    const bound = binding && Identity.of([binding.kwargs, Data.restOf(binding.config, 'runName', ...BOOKKEEPING)]).id
    const known = identify(chat)
    return { ...known, name, model, id: `${id ?? known.id}:${name}:${model}:${bound}` }
  }

  /** A call's options, over those that the model was made with or bound to. */
  optionsWith(options: Content): Content {
    const { chat, binding } = this
    const { modelKwargs, invocationKwargs, defaultOptions } = chat as Record<string, Content | undefined>
    const cachedContent = cachedContentOf(chat)
    return { cachedContent, ...modelKwargs, ...invocationKwargs, ...defaultOptions, ...binding?.kwargs, ...options }
  }

  /** `chat` is from `chatWith`. */
  bind(chat: Chat, tools: object[], options: Content): Runnable<BaseMessage[], AIMessageChunk> {
    const { binding } = this
    const bound = chat.bindTools?.(tools as never, options) as Runnable
    return binding === undefined
      ? bound
      : new RunnableBinding({ bound, config: binding.config, configFactories: binding.configFactories })
  }

  /** LangChain's models take these when they are made, and not with a call. */
  chatWith(request: TranslatedRequest): Chat {
    const { chat, settings } = this
    const { temperature, maxTokens } = request
    // These go into each request as they are.
    const { user, modelKwargs, invocationKwargs, defaultOptions } = chat
    const given = { user, modelKwargs, invocationKwargs, defaultOptions }
    const sent = chat.lc_serializable ? Vendor.redact(request, given) : given
    if (temperature === settings.temperature && maxTokens === settings.maxTokens && sent === given) return chat
    if (!chat.lc_serializable) {
      throw new ConfigurationError(
        `A hook has changed temperature or maxTokens, which ${chat.getName()} cannot take for one call`,
      )
    }
    const limit = 'maxOutputTokens' in chat ? 'maxOutputTokens' : 'maxTokens'
    const twin: Chat = Reflect.construct(chat.constructor, [
      { ...chat.lc_kwargs, ...Data.restOf(sent, 'defaultOptions'), temperature, [limit]: maxTokens },
    ])
    return Object.assign(twin, defaultOptions !== undefined && { defaultOptions: sent.defaultOptions })
  }
}
