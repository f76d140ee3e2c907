/** Between LangChain's messages and tools, and those of a hookline request. */

import {
  AIMessage,
  type BaseMessage,
  ChatMessage,
  HumanMessage,
  SystemMessage,
  ToolMessage,
} from '@langchain/core/messages'
import { isLangChainTool } from '@langchain/core/tools'
import { toJsonSchema } from '@langchain/core/utils/json_schema'
import { Blocks, Data, type MessageForm, Messages, type Target, Tools, Vendor } from '../../adapter/index.js'
import type { CompletionRequest, JsonSchema, Message, Tool, ToolChoice } from '../../index.js'
import { BLOCKS, blocksOf, type Content, withFields, writeFields } from './blocks.js'
import { marked } from './marks.js'

const ROLES: Record<string, Message['role'] | undefined> = {
  human: 'user',
  ai: 'assistant',
  system: 'system',
  tool: 'tool',
}

function isEmpty(record: object): boolean {
  for (const _ in record) return false
  return true
}

function callsTools(native: BaseMessage): boolean {
  const { tool_calls, invalid_tool_calls } = native as AIMessage
  return native.type === 'ai' && Boolean(tool_calls?.length || invalid_tool_calls?.length)
}

function plainText(native: BaseMessage): string | undefined {
  const { type, content, name, additional_kwargs, response_metadata } = native
  const isBare = name === undefined && isEmpty(additional_kwargs) && isEmpty(response_metadata) && !callsTools(native)
  return isBare && type !== 'tool' && typeof content === 'string' ? content : undefined
}

export const FORM: MessageForm<BaseMessage> = {
  plainText,
  withText: (message, content) =>
    withFields(message, { content, name: undefined, additional_kwargs: {}, response_metadata: {}, tool_calls: [] }),
  copy(message) {
    const { content, additional_kwargs, tool_calls } = message as AIMessage
    return withFields(message, Data.copy({ content, additional_kwargs, ...(tool_calls && { tool_calls }) }))
  },
}

function readMessage(native: BaseMessage): Message {
  const { type, content, name, additional_kwargs, response_metadata } = native
  const known = ROLES[type]
  const text = plainText(native)
  if (known && text !== undefined) return Messages.plain(known, text, native)
  const custom = (native as ChatMessage).role
  const role = known ?? (custom === 'assistant' || custom === 'system' ? custom : 'user')
  const body =
    typeof content === 'string' && !callsTools(native)
      ? { content }
      : Blocks.read(BLOCKS, blocksOf(native), Messages.separatorOf(role))
  // The rest of the metadata, and the id, differ from run to run and are not sent.
  const { output_version, model_provider, output } = response_metadata as Content
  const rest = [name, custom, Data.restOf(additional_kwargs), output_version, model_provider, output]
  if (role !== 'tool') return Messages.from(role, body, native, rest)
  const { tool_call_id, status } = native as ToolMessage
  return Messages.result(tool_call_id, status === 'error', body, native, rest)
}

export const readMessages = (natives: readonly BaseMessage[]): Message[] => natives.map(readMessage)

function writeMessage(message: Message, origin: BaseMessage | undefined): BaseMessage {
  const { role, toolCallId = '', isError } = message
  const fields = writeFields(message, origin, Messages.separatorOf(role)) as { content: string }
  if (ChatMessage.isInstance(origin)) return new ChatMessage({ ...fields, role: origin.role })
  if (role === 'tool')
    return new ToolMessage({ ...fields, tool_call_id: toolCallId, status: isError ? 'error' : 'success' })
  return role === 'assistant'
    ? new AIMessage(fields)
    : role === 'user'
      ? new HumanMessage(fields)
      : new SystemMessage(fields)
}

/** Nothing, if the messages are as they were read from `source`. Marks are written for `target`. */
export function writeHistory(
  messages: Message[],
  source: Message[],
  target?: Pick<Target, 'name' | 'model'>,
): BaseMessage[] | undefined {
  const natives: BaseMessage[] = []
  const changed = Messages.write<BaseMessage>(messages, source, (message, origin, isChanged, mark) => {
    const native = isChanged ? writeMessage(message, origin) : (origin as BaseMessage)
    natives.push(mark && target ? marked(native, mark, target) : native)
  })
  return changed ? natives : undefined
}

type Format = CompletionRequest['responseFormat']

const SCHEMAS = new WeakMap<object, JsonSchema>()

function readTool(native: object): Tool {
  if (isLangChainTool(native)) {
    const { name, description = '', schema } = native
    if (!SCHEMAS.has(schema)) SCHEMAS.set(schema, toJsonSchema(schema) as JsonSchema)
    const { extras, metadata } = native as { extras?: unknown; metadata?: unknown }
    return Tools.from({ name, description, parameters: SCHEMAS.get(schema) as JsonSchema }, native, [extras, metadata])
  }
  const { function: defined, name, type, description, input_schema: parameters } = native as Content
  // A function in Anthropic's own form.
  if (Data.isRecord(parameters))
    return Tools.from({ name: String(name), description: String(description ?? ''), parameters }, native, native)
  if (!Data.isRecord(defined)) return Tools.hosted(String(name ?? type ?? Object.keys(native)[0]), native, native)
  const offer = {
    name: String(defined.name),
    description: String(defined.description ?? ''),
    parameters: defined.parameters as JsonSchema,
  }
  // A bare definition, such as the agent's own for structured output, has nothing to run.
  return { ...Tools.from(offer, native, Data.restOf(defined, 'name', 'description', 'parameters')), external: true }
}

/** The agent gives a format in every vendor's spelling, and a model that was bound to one has its own. */
function readFormat({ response_format: openai, outputConfig, responseSchema }: Content): Format {
  if (Data.isRecord(openai) && openai.type !== 'text')
    return Data.isRecord(openai.json_schema) ? { ...openai.json_schema } : {}
  const schema = responseSchema ?? (outputConfig as { format?: Content } | undefined)?.format?.schema
  return Data.isRecord(schema) ? { schema } : undefined
}

export function writeFormat(format: NonNullable<Format>): Content {
  const { schema } = format
  if (schema === undefined) return { response_format: { type: 'json_object' } }
  return {
    response_format: { type: 'json_schema', json_schema: { name: 'output', ...format } },
    outputConfig: { format: { type: 'json_schema', schema } },
    responseSchema: schema,
  }
}

function readChoice(choice: unknown): ToolChoice | undefined {
  if (choice === 'any') return 'required'
  if (choice === 'auto' || choice === 'none' || choice === 'required') return choice
  const name = Data.isRecord(choice) ? (Data.isRecord(choice.function) ? choice.function.name : choice.name) : choice
  return typeof name === 'string' ? { name } : undefined
}

/** `options` are all that are in force, the model's own among them. */
export function readRequest(
  natives: BaseMessage[],
  tools: object[],
  choice: unknown,
  options: Content,
): CompletionRequest {
  return {
    messages: Messages.markLast(readMessages(natives), { cache_control: options.cache_control }),
    tools: tools.map(readTool),
    toolChoice: readChoice(choice),
    responseFormat: readFormat(options),
    ...Vendor.traitsOf(options),
  }
}

/** In the spelling that all of LangChain's models take. */
export const writeChoice = (choice: ToolChoice | undefined): string | undefined =>
  choice === 'required' ? 'any' : typeof choice === 'object' ? choice.name : choice
