import type {
  LanguageModelV4,
  LanguageModelV4CallOptions,
  LanguageModelV4Message,
  LanguageModelV4GenerateResult as Result,
  SharedV4ProviderMetadata,
} from '@ai-sdk/provider'
import { type LanguageModel, wrapLanguageModel } from 'ai'
import {
  type AdapterOptions,
  Blocks,
  type Body,
  Check,
  Data,
  Identity,
  NATIVE_MODEL,
  Vendor,
} from '../../adapter/index.js'
import type {
  AttemptOptions,
  CompletionRequest,
  CompletionResponse,
  Message,
  Part,
  Provider,
  RequestTraits,
  StreamChunk,
} from '../../index.js'
import { NAME, PROMPT, type PromptBlock } from './blocks.js'
import { targetOf } from './identity.js'
import { CODEC } from './reply.js'
import { settingsOf, writePrompt, writeRequest } from './request.js'
import { readStream } from './stream.js'
import { withSharedSettings } from './vendors.js'

const aModel = Check.rule(
  "a model object, such as openai('gpt-5')",
  (model) => Data.isRecord(model) && typeof model.doGenerate === 'function',
)

/** How a reply's text, calls and parts were arranged, and what came with its text, such as a signature. */
interface Layout {
  /** Of the text and arguments. A message in which they have changed is written afresh. */
  digest: string
  slots: ('call' | 'part' | { length: number; extras?: SharedV4ProviderMetadata })[]
}

const LAYOUT = `${NAME}:layout`

const isLayout = (part: Part): boolean => part.type === 'opaque' && part.provider === LAYOUT

const digestOf = ({ content, toolCalls = [], parts = [] }: Body): string =>
  Identity.digest(JSON.stringify([content, toolCalls.map((call) => [call.name, call.arguments]), parts.length]))

function toResponse(result: Result): CompletionResponse {
  const response = CODEC.read(result)
  const slots = result.content.map((block) => {
    if (block.type === 'text') return { length: block.text.length, extras: block.providerMetadata }
    return block.type === 'tool-call' && !block.providerExecuted ? 'call' : 'part'
  })
  if (slots.length <= 1 && !result.content[0]?.providerMetadata) return response
  const data: Layout = { digest: digestOf(response), slots }
  return { ...response, parts: [...(response.parts ?? []), { type: 'opaque', provider: LAYOUT, data }] }
}

/** A block of a reply that hookline has no form for, as a prompt has it. Some, such as sources, are not sent back. */
function toPrompt(part: Part): PromptBlock[] {
  const block = PROMPT.part(part)
  if (block === undefined || part.type !== 'opaque') return block ? [block] : []
  const { providerMetadata, result, isError, ...rest } = block as unknown as Record<string, unknown>
  if (rest.type === 'source' || rest.type === 'tool-approval-request') return []
  if (rest.type === 'tool-call' && typeof rest.input === 'string') rest.input = JSON.parse(rest.input || '{}')
  if (result !== undefined) rest.output = { type: isError ? 'error-json' : 'json', value: result }
  return [{ providerOptions: providerMetadata, ...rest } as PromptBlock]
}

function writeAssistant(message: Message): PromptBlock[] {
  const layout = message.parts?.find(isLayout)?.data as Layout | undefined
  const parts = message.parts?.filter((part) => !isLayout(part)) ?? []
  if (layout?.digest !== digestOf({ ...message, parts })) {
    return [...parts.flatMap(toPrompt), ...Blocks.write(PROMPT, { ...message, parts: [] })]
  }
  const calls = [...(message.toolCalls ?? [])]
  let end = 0
  return layout.slots.flatMap((slot): PromptBlock[] => {
    if (slot === 'part') return toPrompt(parts.shift() as Part)
    if (slot === 'call') {
      return calls
        .splice(0, 1)
        .map((call) => ({ ...PROMPT.call(call), providerOptions: call.providerData?.[NAME] }) as PromptBlock)
    }
    end += slot.length
    const text = message.content.slice(end - slot.length, end)
    return text || slot.extras ? [{ type: 'text', text, providerOptions: slot.extras }] : []
  })
}

/**
 * Any of the AI SDK's language models as a hookline provider. It makes one request for each call.
 *
 * @example
 * const agent = new Agent({ provider: new AiSdkProvider(google('gemini-2.5-flash')) })
 */
export class AiSdkProvider implements Provider {
  readonly name: string
  readonly id: string
  readonly model: string
  readonly credential: string | undefined
  readonly url: string | undefined
  private readonly inner: LanguageModelV4

  constructor(model: Exclude<LanguageModel, string>, options: AdapterOptions = {}) {
    Check.value('AiSdkProvider', 'model', model, Check.required(aModel))
    Check.options('AiSdkProvider', options, { id: Check.aName })
    // This brings a model of an older specification up to date.
    this.inner = wrapLanguageModel({ model, middleware: [] })
    this.name = model.provider
    this.model = model.modelId
    const { id, credential, url } = targetOf(this.inner, options.id)
    this.id = `AiSdkProvider:${id}`
    this.credential = credential
    this.url = url
  }

  [NATIVE_MODEL](): object {
    return this.inner
  }

  traits({ providerOptions = {} }: CompletionRequest): RequestTraits {
    return Vendor.traitsOf(...Object.values(providerOptions))
  }

  async complete(request: CompletionRequest, options: AttemptOptions = {}): Promise<CompletionResponse> {
    const result = await this.inner.doGenerate(this.write(request, options))
    if (result.response?.headers) options.onHeaders?.(result.response.headers)
    return toResponse(result)
  }

  async *stream(request: CompletionRequest, options: AttemptOptions = {}): AsyncGenerator<StreamChunk> {
    let sentParts = 0
    const opened = await this.inner.doStream(this.write(request, options))
    if (opened.response?.headers) options.onHeaders?.(opened.response.headers)
    for await (const item of readStream(opened)) {
      if ('reply' in item) {
        const { content, toolCalls, parts, ...ending } = toResponse(item.reply)
        yield { ...ending, delta: { parts: parts?.slice(sentParts) } }
      } else {
        const chunk = { id: '', delta: Blocks.detached(item.delta ?? {}) }
        sentParts += chunk.delta.parts?.length ?? 0
        // An empty chunk tells a timeout that the model is still at work.
        if (chunk.delta.content || chunk.delta.toolCalls || chunk.delta.parts || item.partial) yield chunk
      }
    }
    options.signal?.throwIfAborted()
  }

  private write(request: CompletionRequest, { signal }: AttemptOptions): LanguageModelV4CallOptions {
    const { messages } = request
    const replies = messages.filter(({ role }) => role === 'assistant')
    const prompt = (writePrompt(messages, [], this.model ?? '') ?? []).map(
      (each) =>
        (each.role === 'assistant'
          ? { ...each, content: writeAssistant(replies.shift() as Message) }
          : each) as LanguageModelV4Message,
    )
    // As the fallback of another AI SDK model, it gets that call's settings, but not the headers meant for that endpoint.
    const { headers, ...settings } = settingsOf(request)
    const { stop, store, parallelToolCalls, ...shared } = Vendor.settingsOf(request)
    const providerOptions = withSharedSettings(this.name, { store, parallelToolCalls }, settings.providerOptions)
    return writeRequest(request, prompt, {
      ...shared,
      stopSequences: stop,
      ...settings,
      providerOptions,
      abortSignal: signal,
    })
  }
}
