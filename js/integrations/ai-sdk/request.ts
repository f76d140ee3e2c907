/** Between the AI SDK's call options and a hookline request. */

import type {
  LanguageModelV4CallOptions as CallOptions,
  LanguageModelV4FunctionTool,
  LanguageModelV4Message,
  LanguageModelV4ToolResultOutput as Output,
  LanguageModelV4ToolResultPart as ResultPart,
  SharedV4ProviderOptions,
} from '@ai-sdk/provider'
import {
  Blocks,
  type CacheMark,
  Data,
  Marks,
  type MessageForm,
  Messages,
  Tools,
  type TranslatedRequest,
  Vendor,
} from '../../adapter/index.js'
import type { JsonSchema, Message, ToolChoice } from '../../index.js'
import { NAME, PROMPT, type PromptBlock, RESULT } from './blocks.js'

type Native = LanguageModelV4Message
type ToolMessage = Extract<Native, { role: 'tool' }>
type NativeTool = NonNullable<CallOptions['tools']>[number]

function readResult(native: ToolMessage): Message {
  const block = native.content[0] as ToolMessage['content'][number]
  if (block.type !== 'tool-result') return Messages.from('tool', Blocks.read(PROMPT, [block]), native)
  const { toolCallId, toolName, output, providerOptions } = block
  const { type } = output
  const body =
    type === 'content'
      ? Blocks.read(RESULT, output.value, '\n')
      : { content: type === 'execution-denied' ? (output.reason ?? '') : Data.textOf(output.value) }
  const rest = [toolName, type, Data.restOf(output, 'type', 'value', 'reason'), providerOptions, native.providerOptions]
  return Messages.result(toolCallId, type !== 'text' && type !== 'json' && type !== 'content', body, native, rest)
}

function plainText({ content, providerOptions }: Native): string | undefined {
  const only = content.length === 1 && providerOptions === undefined ? content[0] : undefined
  return typeof only === 'object' && only.type === 'text' && only.providerOptions === undefined ? only.text : undefined
}

export const FORM: MessageForm<Native> = {
  plainText,
  withText: ({ role }, text) => ({ role, content: [{ type: 'text', text }] }) as Native,
  copy: Data.copy,
}

export function readMessages(prompt: readonly Native[]): Message[] {
  const messages: Message[] = []
  for (const native of prompt) {
    const { role, providerOptions } = native
    if (role === 'system') {
      messages.push(Messages.from(role, { content: native.content }, native, providerOptions))
    } else if (role === 'tool') {
      for (const block of native.content) messages.push(readResult({ ...native, content: [block] }))
    } else {
      const { content } = native
      const text = plainText(native)
      if (text !== undefined) messages.push(Messages.plain(role, text, native))
      else
        messages.push(
          Messages.from(role, Blocks.read(PROMPT, content, Messages.separatorOf(role)), native, providerOptions),
        )
    }
  }
  return messages
}

export function writeOutput(message: Pick<Message, 'content' | 'parts' | 'isError'>, old?: Output): Output {
  const { content, isError } = message
  if (old?.type === 'content' || message.parts?.length) {
    return { type: 'content', value: Blocks.write(RESULT, message, old?.type === 'content' ? old.value : [], '\n') }
  }
  if (old?.type === 'execution-denied' && isError) return { ...old, reason: content }
  const value = old?.type.endsWith('json') ? Data.parseOrKeep(content) : content
  const kind = typeof value === 'string' ? 'text' : 'json'
  return { ...old, type: isError ? `error-${kind}` : kind, value } as Output
}

function writeMessage(message: Message, origin: Native | undefined, nameOf: (id?: string) => string): Native {
  const { role, content, toolCallId = '' } = message
  if (role === 'system') return { ...origin, role, content }
  const blocks = (origin?.content ?? []) as PromptBlock[]
  if (role !== 'tool')
    return { ...origin, role, content: Blocks.write(PROMPT, message, blocks, Messages.separatorOf(role)) } as Native
  const old = blocks[0] as ResultPart | undefined
  const toolName = old?.toolName ?? nameOf(toolCallId)
  const output = writeOutput(message, old?.output)
  return { ...origin, role, content: [{ ...old, type: 'tool-result', toolCallId, toolName, output }] }
}

/** A provider reads only the options under its own name. Anthropic takes a mark on every model, and the others on some. */
function marked(native: Native, mark: CacheMark, model: string): Native {
  const withOption = <T extends { providerOptions?: SharedV4ProviderOptions }>(
    on: T,
    vendor: string,
    option: object,
  ): T => ({
    ...on,
    providerOptions: { ...on.providerOptions, [vendor]: { ...on.providerOptions?.[vendor], ...option } },
  })
  if (Marks.takesCachePoint(model)) {
    const onBedrock = withOption(native, 'bedrock', { cachePoint: { type: 'default', ...mark } })
    return withOption(onBedrock, 'anthropic', { cacheControl: Marks.cacheControl(mark) })
  }
  const promptCacheBreakpoint = Marks.fieldsFor(model, mark)?.prompt_cache_breakpoint
  if (!promptCacheBreakpoint) return withOption(native, 'anthropic', { cacheControl: Marks.cacheControl(mark) })
  if (native.role === 'system') return withOption(native, 'openai', { promptCacheBreakpoint })
  const last = native.content.length - 1
  const content = native.content.map((block, at) =>
    at === last ? withOption(block, 'openai', { promptCacheBreakpoint }) : block,
  )
  return { ...native, content } as Native
}

/** Nothing, if the messages are as they were read from `source`. */
export function writePrompt(messages: Message[], source: Message[], model: string): Native[] | undefined {
  const prompt: Native[] = []
  const nameOf = Messages.toolNamer(messages)
  const changed = Messages.write<Native>(messages, source, (message, origin, isChanged, mark) => {
    const written = isChanged ? writeMessage(message, origin, nameOf) : (origin as Native)
    const native = mark ? marked(written, mark, model) : written
    const last = prompt.at(-1)
    if (native.role !== 'tool' || last?.role !== 'tool') prompt.push(native)
    else prompt[prompt.length - 1] = { ...last, ...native, content: [...last.content, ...native.content] }
  })
  return changed ? prompt : undefined
}

/** hookline's own entry is for this adapter, and neither for the provider nor for the cache key. */
function withoutOwn<T extends { providerOptions?: SharedV4ProviderOptions }>(native: T): T {
  if (native.providerOptions?.hookline === undefined) return native
  return { ...native, providerOptions: Data.restOf(native.providerOptions, 'hookline') }
}

/** Tools that have lost the mark of `wrapAiSdkTools`, on their way to a model that another list may wrap. */
const UNMARKED = new WeakSet<object>()

export const isWrapped = (tool: LanguageModelV4FunctionTool): boolean =>
  tool.providerOptions?.hookline !== undefined || UNMARKED.has(tool)

function readTool(given: NativeTool): ReturnType<typeof Tools.from> {
  if (given.type !== 'function')
    return Tools.hosted(given.name, given, given, { ...given.args, type: given.id.replace(/^\w+\./, '') })
  const tool = withoutOwn(given)
  if (tool !== given) UNMARKED.add(tool)
  const offer = { name: tool.name, description: tool.description ?? '', parameters: tool.inputSchema as JsonSchema }
  const read = Tools.from(offer, tool, Data.restOf(tool, 'type', 'name', 'description', 'inputSchema'))
  return given.providerOptions?.hookline?.external ? { ...read, external: true } : read
}

type Settings = Omit<CallOptions, 'prompt'>

export function readRequest(params: CallOptions): TranslatedRequest {
  const { prompt, tools, toolChoice, temperature, maxOutputTokens, abortSignal, ...settings } = withoutOwn(params)
  const { providerOptions, responseFormat } = settings
  // The AI SDK names itself in `user-agent` for some kinds of call, and not for others.
  const headers = settings.headers && Data.restOf(settings.headers, 'user-agent')
  const request: TranslatedRequest = {
    messages: Messages.markLast(readMessages(prompt), providerOptions),
    native: { [NAME]: { ...settings, headers, includeRawChunks: undefined } },
    ...Vendor.traitsOf(...Object.values(providerOptions ?? {})),
  }
  if (responseFormat?.type === 'json') request.responseFormat = Data.restOf(responseFormat, 'type') ?? {}
  if (tools !== undefined) request.tools = tools.map(readTool)
  if (temperature !== undefined) request.temperature = temperature
  if (maxOutputTokens !== undefined) request.maxTokens = maxOutputTokens
  if (toolChoice !== undefined)
    request.toolChoice = toolChoice.type === 'tool' ? { name: toolChoice.toolName } : toolChoice.type
  return request
}

/** The AI SDK's settings that hookline has no field for, if the request came from the AI SDK. */
export const settingsOf = (request: TranslatedRequest): Settings =>
  (request.native as Record<string, Settings> | undefined)?.[NAME] ?? {}

const writeChoice = (choice: ToolChoice): CallOptions['toolChoice'] =>
  typeof choice === 'string' ? { type: choice } : { type: 'tool', toolName: choice.name }

/** `request.providerOptions` are by vendor, as the AI SDK has them, and are laid over those in `settings`. */
export function writeRequest(request: TranslatedRequest, prompt: Native[], settings: Settings): CallOptions {
  const params: CallOptions = {
    ...settings,
    prompt,
    temperature: request.temperature,
    maxOutputTokens: request.maxTokens,
  }
  if (request.tools?.length) {
    params.tools = Tools.write<NativeTool>(
      request.tools,
      ({ parameters, ...offer }, origin) =>
        ({ ...origin, ...offer, type: 'function', inputSchema: parameters }) as LanguageModelV4FunctionTool,
      (tool) => tool.type === 'function' && 'inputSchema' in tool,
    )
  }
  if (request.responseFormat !== undefined) {
    const { name, description, schema } = request.responseFormat
    params.responseFormat = { type: 'json', name, description, schema } as CallOptions['responseFormat']
  }
  if (request.toolChoice !== undefined) params.toolChoice = writeChoice(request.toolChoice)
  for (const [vendor, options] of Object.entries(request.providerOptions ?? {})) {
    const own = Data.isRecord(options) ? { ...params.providerOptions?.[vendor], ...options } : options
    params.providerOptions = { ...params.providerOptions, [vendor]: own } as SharedV4ProviderOptions
  }
  return Vendor.redact(request, params)
}
