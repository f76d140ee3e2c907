/** Prompt-cache marks, as each kind of model of the OpenAI Agents SDK takes them. */

import type { AgentInputItem as Item } from '@openai/agents'
import { type CacheMark, Marks } from '../../adapter/index.js'

/** The class of a model, and its name if that is known. */
export interface MarkedModel {
  kind: string
  model: string | undefined
}

/** `item` is a message of the user's or the system's, or a tool's result. */
export function marked(item: Item, mark: CacheMark, { kind, model }: MarkedModel): Item {
  const withData = (data: object): Item => ({ ...item, providerData: { ...item.providerData, ...data } }) as Item
  if (kind === 'AiSdkModel') {
    return withData({ anthropic: { ...item.providerData?.anthropic, cacheControl: Marks.cacheControl(mark) } })
  }
  const { prompt_cache_breakpoint: promptCacheBreakpoint, ...others } = Marks.fieldsFor(model, mark) ?? {}
  const isChat = kind.includes('ChatCompletions')
  if (!promptCacheBreakpoint && !(isChat && others.cache_control)) return item
  const fields = promptCacheBreakpoint ? { promptCacheBreakpoint } : { providerData: others }
  // The SDK passes on no field of a result's blocks.
  if (item.type === 'function_call_result') return isChat ? withData(others) : item
  if (!('role' in item) || item.role !== 'user') return item
  return { ...item, content: Marks.onContent(item.content, fields, 'input_text') ?? item.content } as Item
}
