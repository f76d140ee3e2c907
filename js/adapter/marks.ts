/** How a prompt-cache mark is spelled for a model behind one of OpenAI's protocols. Most cache by themselves, and refuse one. */

import type { CacheMark } from '../driver/cache-marks.js'

type Fields = Record<string, unknown>

/** The value of Anthropic's `cache_control`. */
export const cacheControl = ({ ttl }: CacheMark): { type: 'ephemeral'; ttl?: '1h' } =>
  ttl === '1h' ? { type: 'ephemeral', ttl } : { type: 'ephemeral' }

/** The fields that mark a content block, if the model takes any. */
export function markFields(model: string | undefined, mark: CacheMark): Fields | undefined {
  if (/^(openai\/)?gpt-(5\.[6-9]|[6-9])/.test(model ?? '')) return { prompt_cache_breakpoint: { mode: 'explicit' } }
  // Claude through a gateway, such as OpenRouter or LiteLLM.
  return model?.startsWith('anthropic/') ? { cache_control: cacheControl(mark) } : undefined
}

/** Whether Bedrock takes a `cachePoint` anywhere in this model's messages. */
export const takesCachePoint = (model: string | undefined): boolean =>
  /anthropic\.claude-(?!3-(haiku|sonnet|opus|5-sonnet)|v2|instant)/.test(model ?? '')

/** Text or blocks, with `fields` on the last block. Nothing, if there is no content to carry them. */
export function markedContent(content: unknown, fields: Fields, textType = 'text'): Fields[] | undefined {
  const blocks = typeof content === 'string' && content.trim() !== '' ? [{ type: textType, text: content }] : content
  return Array.isArray(blocks) && blocks.length > 0 ? blocks.with(-1, { ...blocks.at(-1), ...fields }) : undefined
}
