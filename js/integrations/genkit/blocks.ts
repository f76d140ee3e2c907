/** Genkit's parts. */

import type { Part as Block } from 'genkit'
import { callWith, type Dialect, mediaAt, parseOrKeep, restOf, textOf, urlOf } from '../kit/index.js'

export const NAME = 'genkit'

export const PARTS: Dialect<Block> = {
  read(block) {
    const { text, toolRequest, reasoning, media, data } = block
    if (text !== undefined) return { text, rest: restOf(block, 'text') }
    if (toolRequest !== undefined) {
      const { ref, name, input } = toolRequest
      // Some models give their calls no `ref`.
      const call = callWith(ref ?? name, name, input === '' ? undefined : input)
      return { call, rest: call.invalidArguments ? block : restOf(block, 'toolRequest') }
    }
    if (reasoning !== undefined) {
      return { part: { type: 'reasoning', text: reasoning, provider: NAME, data: restOf(block, 'reasoning') ?? {} } }
    }
    if (media !== undefined)
      return { part: mediaAt(media.url, undefined, media.contentType), rest: restOf(block, 'media') }
    // Structured output, which hooks must see like any other answer.
    if (data !== undefined) return { text: textOf(data), rest: { ...block, data: true } }
    return { part: { type: 'opaque', provider: NAME, data: restOf(block) ?? {} } }
  },
  text(text, template) {
    const data = template?.text === undefined && template?.data !== undefined ? parseOrKeep(text) : text
    return { ...restOf(template ?? {}, 'text', 'data'), ...(typeof data === 'string' ? { text } : { data }) }
  },
  call({ id, name, arguments: input }, template) {
    const hasRef = template === undefined || template.toolRequest?.ref !== undefined
    return { ...restOf(template ?? {}), toolRequest: { ...(hasRef && { ref: id }), name, input } }
  },
  part(part) {
    if (part.type === 'opaque') return part.provider === NAME ? (part.data as Block) : undefined
    if (part.type !== 'reasoning')
      return { media: { url: urlOf(part), ...(part.mediaType && { contentType: part.mediaType }) } }
    return { ...(part.provider === NAME && (part.data as object)), reasoning: part.text }
  },
}
