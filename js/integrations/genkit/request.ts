/** Between Genkit's model request and a hookline request. */

import type { GenerateRequest, MessageData, Part } from 'genkit'
import {
  Blocks,
  type CacheMark,
  Data,
  Marks,
  type MessageForm,
  Messages,
  type Snapshot,
  Tools,
  type TranslatedRequest,
  Vendor,
} from '../../adapter/index.js'
import { ConfigurationError, type Message } from '../../index.js'
import { NAME, PARTS } from './blocks.js'

type ToolDefinition = NonNullable<GenerateRequest['tools']>[number]

/** The output comes first, and then the further content of a multipart tool. */
const blocksOf = ({ toolResponse }: Part): Part[] => [
  { text: Data.textOf(toolResponse?.output) },
  ...(toolResponse?.content ?? []),
]

function readResult(native: MessageData): Message {
  const block = native.content[0] as Part
  const { toolResponse } = block
  if (toolResponse === undefined) return Messages.from('tool', Blocks.read(PARTS, [block]), native, native.metadata)
  const rest = [toolResponse.name, typeof toolResponse.output, block.metadata, native.metadata]
  const body = Blocks.read(PARTS, blocksOf(block), '\n')
  return Messages.result(toolResponse.ref ?? toolResponse.name, block.metadata?.isError === true, body, native, rest)
}

function plainText({ content, metadata }: MessageData): string | undefined {
  const only = content.length === 1 && metadata === undefined ? content[0] : undefined
  return only?.metadata === undefined && only?.custom === undefined ? only?.text : undefined
}

export const FORM: MessageForm<MessageData> = {
  plainText,
  withText: ({ role }, text) => ({ role, content: [{ text }] }),
  // Genkit's own messages are instances of a class.
  copy: (message) => Data.copy({ ...message }),
}

export function readMessages(natives: readonly MessageData[]): Message[] {
  const messages: Message[] = []
  for (const native of natives) {
    const { content, metadata } = native
    const role = native.role === 'model' ? 'assistant' : native.role
    const text = plainText(native)
    if (role === 'tool') {
      for (const block of content) messages.push(readResult({ ...native, content: [block] }))
    } else if (text !== undefined) {
      messages.push(Messages.plain(role, text, native))
    } else {
      messages.push(Messages.from(role, Blocks.read(PARTS, content, Messages.separatorOf(role)), native, metadata))
    }
  }
  return messages
}

function writeResult(message: Message, old: Part | undefined, name: string): Part {
  const [first, ...others] = Blocks.write(PARTS, message, old ? blocksOf(old) : [], '\n')
  const content = first === undefined || first.text !== undefined ? others : [first, ...others]
  const text = first?.text ?? ''
  const output = old === undefined || typeof old.toolResponse?.output === 'string' ? text : Data.parseOrKeep(text)
  const ref = old === undefined ? message.toolCallId : old.toolResponse?.ref
  return { metadata: old?.metadata, toolResponse: { name, ref, output, ...(content.length > 0 && { content }) } }
}

/** Of Genkit's plugins, Anthropic's alone has a place for a mark, and the others pass over it. */
function marked(native: MessageData, mark: CacheMark): MessageData {
  const metadata = { ...native.content.at(-1)?.metadata, cache_control: Marks.cacheControl(mark) }
  return { ...native, content: (Marks.onContent(native.content, { metadata }) ?? []) as Part[] }
}

function writeHistory(messages: Message[], source: Message[]): MessageData[] | undefined {
  const natives: MessageData[] = []
  const nameOf = Messages.toolNamer(messages)
  const write = (message: Message, origin: MessageData | undefined): MessageData => {
    const { role } = message
    if (role !== 'tool') {
      const content = Blocks.write(PARTS, message, origin?.content, Messages.separatorOf(role))
      return { ...origin, role: role === 'assistant' ? 'model' : role, content }
    }

    const old = origin?.content[0]
    return {
      ...origin,
      role,
      content: [writeResult(message, old, old?.toolResponse?.name ?? nameOf(message.toolCallId))],
    }
  }
  const changed = Messages.write<MessageData>(messages, source, (message, origin, isChanged, mark) => {
    const written = isChanged ? write(message, origin) : (origin as MessageData)
    const native = mark ? marked(written, mark) : written
    const last = natives.at(-1)
    if (native.role !== 'tool' || last?.role !== 'tool') natives.push(native)
    else natives[natives.length - 1] = { ...last, content: [...last.content, ...native.content] }
  })
  return changed ? natives : undefined
}

function readTool(tool: ToolDefinition): ReturnType<typeof Tools.from> {
  const offer = { name: tool.name, description: tool.description, parameters: tool.inputSchema ?? {} }
  return Tools.from(offer, tool, Data.restOf(tool, 'name', 'description', 'inputSchema'))
}

/** On the user message that stands for one of the request's `docs`. */
const DOCUMENT = Symbol('hookline.document')

/** Documents reach the model as surely as messages do, so hooks see them, ahead of the question that they are for. */
function withDocuments(messages: Message[], docs: GenerateRequest['docs']): Message[] {
  if (!docs?.length) return messages
  const documents = docs.map(({ content, metadata }) => {
    const origin = { role: 'user', content, metadata, [DOCUMENT]: true }
    return Messages.from('user', Blocks.read(PARTS, content, '\n'), origin, ['document', metadata])
  })
  const at = messages.findLastIndex(({ role }) => role === 'user')
  return [...messages.slice(0, at), ...documents, ...messages.slice(at)]
}

function splitDocuments(natives: MessageData[]): Pick<GenerateRequest, 'messages' | 'docs'> {
  const documents = natives.filter((each) => DOCUMENT in each)
  return {
    // Genkit writes the documents into the last user message, which may be the caller's own.
    messages: natives.filter((each) => !(DOCUMENT in each)).map((each) => ({ ...each, content: [...each.content] })),
    docs: documents.map(({ content, metadata }) => ({ content, metadata })) as GenerateRequest['docs'],
  }
}

export function readRequest({
  messages,
  tools,
  toolChoice,
  config,
  docs,
  ...settings
}: GenerateRequest): TranslatedRequest {
  const { temperature, maxOutputTokens, apiKey, ...others } = config ?? {}
  const { format, schema } = settings.output ?? {}
  return {
    messages: Messages.markLast(withDocuments(readMessages(messages), docs), others),
    ...(format === 'json' && { responseFormat: Data.restOf({ schema }) ?? {} }),
    ...Vendor.traitsOf(others),
    tools: tools?.map(readTool),
    temperature,
    maxTokens: maxOutputTokens,
    toolChoice,
    native: { [NAME]: { ...settings, config: others } },
  }
}

/** `request.providerOptions` are laid over Genkit's `config`. */
export function writeRequest(
  request: TranslatedRequest,
  source: TranslatedRequest,
  native: GenerateRequest,
  history: Snapshot<MessageData>,
): GenerateRequest {
  if (request === source) return Vendor.redact(request, { ...native, messages: history.settle(native.messages) })
  const { temperature, maxTokens, toolChoice, providerOptions } = request
  const changed = writeHistory(request.messages, source.messages)
  const messages = history.settle(changed ?? native.messages)
  const written = { ...native, ...(changed && native.docs?.length ? splitDocuments(messages) : { messages }) }
  written.tools = Tools.write<ToolDefinition>(request.tools, ({ parameters, ...offer }, origin) => {
    return { ...origin, ...offer, inputSchema: parameters }
  })
  if (temperature !== source.temperature || maxTokens !== source.maxTokens || providerOptions !== undefined) {
    written.config = Data.restOf({ ...native.config, temperature, maxOutputTokens: maxTokens, ...providerOptions })
  }
  if (request.responseFormat && request.responseFormat !== source.responseFormat) {
    written.output = { ...native.output, format: 'json', schema: request.responseFormat.schema, constrained: true }
  }
  if (typeof toolChoice === 'object') {
    // Genkit cannot name a tool, but it can require the only one.
    written.tools = written.tools.filter(({ name }) => name === toolChoice.name)
    if (written.tools.length === 0)
      throw new ConfigurationError(`\`toolChoice\` names "${toolChoice.name}", which is not offered`)
  }
  if (toolChoice !== source.toolChoice) written.toolChoice = typeof toolChoice === 'object' ? 'required' : toolChoice
  return Vendor.redact(request, written)
}
