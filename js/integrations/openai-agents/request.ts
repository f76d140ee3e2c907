/** Between the model request of the OpenAI Agents SDK and a hookline request. */

import type {
  FunctionCallResultItem,
  AgentInputItem as Item,
  ModelRequest,
  SerializedTool,
  UserMessageItem,
} from '@openai/agents'
import {
  Blocks,
  Data,
  type MessageForm,
  Messages,
  type Snapshot,
  Tools,
  type TranslatedRequest,
  Vendor,
} from '../../adapter/index.js'
import type { JsonSchema, Message, Tool, ToolChoice } from '../../index.js'
import { CONTENT, type Content, ITEMS, NAME, plainText, writeItems } from './items.js'
import { type MarkedModel, marked } from './marks.js'

/** An assistant message comes from several items. The agent's instructions come from none. */
type SourceAgentItems = Item | Item[] | 'instructions'

export const FORM: MessageForm<Item> = {
  plainText(item) {
    const isUsers = 'role' in item && item.role === 'user' && item.providerData === undefined
    return isUsers && typeof item.content === 'string' ? item.content : plainText(item)
  },
  withText: (item, text) =>
    (item as UserMessageItem).role === 'user' ? { role: 'user', content: text } : ITEMS.text(text),
  copy: Data.copy,
}

function contentOf(given: UserMessageItem['content'] | FunctionCallResultItem['output']): Content[] {
  if (typeof given === 'string') return [{ type: 'input_text', text: given }]
  if (Array.isArray(given)) return given
  return [given.type === 'text' ? { ...given, type: 'input_text' } : (given as unknown as Content)]
}

/** Nothing, for an item that is part of the model's turn. */
function readItem(item: Item): Message | undefined {
  if (item.type === 'function_call_result') {
    const body = Blocks.read(CONTENT, contentOf(item.output), '\n')
    return Messages.result(item.callId, false, body, item, Data.restOf(item, 'type', 'callId', 'output'))
  }
  if (!('role' in item) || item.role === 'assistant') return undefined
  const { role, content, providerData } = item
  return Messages.from(
    role,
    typeof content === 'string' ? { content } : Blocks.read(CONTENT, content, '\n'),
    item,
    providerData,
  )
}

function readMessages({ systemInstructions, input }: ModelRequest): Message[] {
  const messages = systemInstructions ? [Messages.from('system', { content: systemInstructions }, 'instructions')] : []
  const items: Item[] = typeof input === 'string' ? [{ role: 'user', content: input }] : input
  let turnStart = 0
  for (let at = 0; at <= items.length; at++) {
    const message = at < items.length ? readItem(items[at] as Item) : null
    if (message === undefined) continue
    if (turnStart < at) {
      const turn = items.slice(turnStart, at)
      const text = turn.length === 1 ? plainText(turn[0] as Item) : undefined
      messages.push(
        text === undefined
          ? Messages.from('assistant', Blocks.read(ITEMS, turn), turn)
          : Messages.plain('assistant', text, turn),
      )
    }
    if (message !== null) messages.push(message)
    turnStart = at + 1
  }
  return messages
}

function writeItem(message: Message, origin: Item | undefined, nameOf: (id: string) => string): Item {
  const { role, content: text, toolCallId: callId = '' } = message
  if (role === 'system') return { ...(origin as object), role, content: text }
  const old = origin?.type === 'function_call_result' ? origin.output : (origin as UserMessageItem | undefined)?.content
  const isText = !message.parts?.length && !Array.isArray(old)
  const content = isText ? text : Blocks.write(CONTENT, message, old === undefined ? [] : contentOf(old), '\n')
  if (role === 'user') return { ...(origin as object), role, content }
  const output = isText ? { type: 'text', text } : content
  return { type: 'function_call_result', name: nameOf(callId), status: 'completed', ...origin, callId, output } as Item
}

function writeInput(messages: Message[], source: Message[], model: MarkedModel): Partial<ModelRequest> | undefined {
  const input: Item[] = []
  let systemInstructions: string | undefined
  const nameOf = Messages.toolNamer(messages)
  const changed = Messages.write<SourceAgentItems>(messages, source, (message, given, isChanged, mark) => {
    const origin = given === 'instructions' ? undefined : given
    if (message === messages[0] && message.role === 'system' && origin === undefined)
      systemInstructions = message.content
    else if (message.role === 'assistant')
      input.push(...(isChanged ? writeItems(message, origin as Item[]) : (origin as Item[])))
    else {
      const item = isChanged || !origin ? writeItem(message, origin as Item | undefined, nameOf) : (origin as Item)
      input.push(mark ? marked(item, mark, model) : item)
    }
  })
  return changed ? { systemInstructions, input } : undefined
}

function readTool(tool: SerializedTool): ReturnType<typeof Tools.from> {
  if (tool.type === 'hosted_tool') return Tools.hosted(tool.name, tool, tool, { type: tool.name, ...tool.providerData })
  if (tool.type !== 'function') return Tools.hosted(tool.name, tool, tool)
  const offer = { name: tool.name, description: tool.description, parameters: tool.parameters as JsonSchema }
  return Tools.from(offer, tool, Data.restOf(tool, 'type', 'name', 'description', 'parameters'))
}

/** To a model, a handoff is one more tool. */
export const readHandoffs = ({ handoffs }: ModelRequest): Tool[] =>
  handoffs.map(({ toolName: name, toolDescription: description, inputJsonSchema }) =>
    Tools.from({ name, description, parameters: inputJsonSchema as JsonSchema }, undefined),
  )

const CHOICES: readonly string[] = ['auto', 'none', 'required']

/** What the SDK's runner tells its own models. */
export type Request = ModelRequest & { _internal?: { reasoningEffortImplicit?: boolean; runnerManagedRetry?: boolean } }

export function readRequest(native: Request): TranslatedRequest {
  const { systemInstructions, input, tools, signal, tracing, modelSettings, _internal, outputType, handoffs, ...rest } =
    native
  const { temperature, maxTokens, toolChoice, retry, timeoutMs, providerData, ...settings } = modelSettings
  const own = [
    outputType,
    handoffs,
    rest,
    settings,
    Data.restOf(providerData ?? {}, 'hookline'),
    _internal?.reasoningEffortImplicit,
  ]
  return {
    messages: readMessages(native),
    tools: tools.map(readTool),
    temperature,
    maxTokens,
    toolChoice:
      toolChoice === undefined || CHOICES.includes(toolChoice) ? (toolChoice as ToolChoice) : { name: toolChoice },
    ...(Data.isRecord(outputType) && { responseFormat: Data.restOf(outputType, 'type') }),
    ...Vendor.traitsOf(rest, providerData),
    native: { [NAME]: own },
  }
}

/** `request.providerOptions` are laid over `modelSettings.providerData`. */
export function writeRequest(
  request: TranslatedRequest,
  source: TranslatedRequest,
  native: Request,
  history: Snapshot<Item>,
  model: MarkedModel,
): Request {
  const { temperature, maxTokens, toolChoice, providerOptions } = request
  const modelSettings = {
    ...native.modelSettings,
    temperature,
    maxTokens,
    toolChoice: typeof toolChoice === 'object' ? toolChoice.name : toolChoice,
    providerData: Data.restOf({ ...native.modelSettings.providerData, ...providerOptions }, 'hookline'),
  }
  const tools = Tools.write<SerializedTool>(request.tools, (offer, origin) => {
    return { strict: false, ...origin, ...offer, type: 'function' } as SerializedTool
  })
  const written = { ...native, ...writeInput(request.messages, source.messages, model), modelSettings, tools }
  if (typeof written.input !== 'string') written.input = history.settle(written.input)
  const format = request.responseFormat
  if (format?.schema && format !== source.responseFormat) {
    written.outputType = { type: 'json_schema', name: 'output', strict: false, ...format } as Request['outputType']
  }
  return Vendor.redact(request, written)
}
