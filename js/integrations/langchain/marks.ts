/** Prompt-cache marks, as each of LangChain's model packages takes them. */

import { type BaseMessage, HumanMessage, ToolMessage } from '@langchain/core/messages'
import { type CacheMark, Marks, type Target } from '../../adapter/index.js'
import { withFields } from './blocks.js'

export function marked(
  native: BaseMessage,
  mark: CacheMark,
  { name, model }: Pick<Target, 'name' | 'model'>,
): BaseMessage {
  const withContent = (content: unknown): BaseMessage => (content ? withFields(native, { content }) : native)
  if (name === 'chat_bedrock_converse') {
    const blocks = Marks.takesCachePoint(model) ? Marks.onContent(native.content, {}) : undefined
    return withContent(blocks && [...blocks, { cachePoint: { type: 'default', ...mark } }])
  }
  if (name !== 'anthropic') {
    const fields = name.includes('openai') ? Marks.fieldsFor(model, mark) : undefined
    return withContent(fields && Marks.onContent(native.content, fields))
  }
  const fields = { cache_control: Marks.cacheControl(mark) }
  if (!ToolMessage.isInstance(native)) return withContent(Marks.onContent(native.content, fields))
  // The mark belongs on the result's own block, which the package writes with one only if it is given that block.
  const { content, tool_call_id: tool_use_id } = native
  if (typeof content !== 'string' && content.some(({ type }) => type !== 'text')) return native
  return new HumanMessage({ content: [{ type: 'tool_result', content, tool_use_id, ...fields }] })
}
