/** A request as the model reads it: a list of blocks, which is what is counted and what a prompt cache matches. */

import { createHash } from 'node:crypto'

/**
 * @typedef {object} Block
 * @property {number} through The tokens of this block and all before it.
 * @property {string} digest Of this block and all before it.
 * @property {{ type: string, ttl?: string }[]} marks Anthropic's cache marks in it.
 */

/** An image or a file costs this much, whatever its bytes. */
const MEDIUM_TOKENS = 1000
const MEDIA = new Set(['image', 'image_url', 'input_image', 'input_audio', 'file', 'input_file', 'base64'])
/** These say how a block is sent, and the model does not read them. */
const UNREAD = new Set([
  'type',
  'id',
  'tool_use_id',
  'tool_call_id',
  'call_id',
  'status',
  'signature',
  'encrypted_content',
])

/** @type {(text: string) => number} A token is four bytes. */
export const tokensOfText = (text) => Math.ceil(Buffer.byteLength(text) / 4)

/** @type {(prompt: Block[]) => number} */
export const tokensIn = (prompt) => prompt.at(-1)?.through ?? 0

export const blocksOf = (content) => (typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? []))

function tokensOf(value) {
  if (typeof value !== 'object' || value === null) return value == null ? 0 : tokensOfText(String(value))
  if (MEDIA.has(value.type)) return MEDIUM_TOKENS
  return Object.entries(value).reduce((sum, [key, inner]) => sum + (UNREAD.has(key) ? 0 : tokensOf(inner)), 0)
}

/** @type {(tools: object[] | undefined, rest: object[], before?: Block[]) => Block[]} */
function chain(tools, rest, before = []) {
  const prompt = [...before]
  for (const [index, value] of [...(tools ?? []), ...rest].entries()) {
    const marks = []
    const json = JSON.stringify(value, (key, inner) => {
      if (key !== 'cache_control') return key === 'prompt_cache_breakpoint' ? undefined : inner
      if (inner) marks.push(inner)
    })
    const tokens = index < tools?.length ? tokensOfText(json) : tokensOf(JSON.parse(json))
    const digest = createHash('sha1')
      .update(prompt.at(-1)?.digest ?? '')
      .update(json)
      .digest('base64')
    prompt.push({ through: tokensIn(prompt) + tokens, digest, marks })
  }
  return prompt
}

const withRole = (role, content) => blocksOf(content).map((block) => ({ role, ...block }))

/** @type {Record<string, (request: any, before?: Block[]) => Block[]>} `before` is what the vendor holds already. */
export const promptOf = {
  chat: ({ tools, messages }) => chain(tools, messages),
  responses({ tools, instructions, input = [] }, before) {
    const items = typeof input === 'string' ? [{ role: 'user', content: input }] : input
    return before ? chain([], items, before) : chain(tools, instructions ? [instructions, ...items] : items)
  },
  messages({ tools, system, messages, cache_control }) {
    const turns = messages.flatMap(({ role, content }) => withRole(role, content))
    const prompt = chain(
      tools?.filter((tool) => !tool.defer_loading),
      [...withRole('system', system), ...turns],
    )
    // A mark on the request stands for one on its last block.
    if (cache_control && prompt.at(-1)?.marks.length === 0) prompt.at(-1).marks.push(cache_control)
    return prompt
  },
  other: () => [],
}
