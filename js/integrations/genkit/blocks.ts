/** Genkit's parts. */

import type { Part as Block, ToolRequestPart, ToolResponsePart } from 'genkit'
import { Blocks, Data, type Dialect, Tools } from '../../adapter/index.js'

export const NAME = 'genkit'

export const PARTS: Dialect<Block> = {
  read(block) {
    const { text, toolRequest, reasoning, media, data } = block
    if (text !== undefined) return { text, rest: Data.restOf(block, 'text') }
    if (toolRequest !== undefined) {
      const { ref, name, input } = toolRequest
      // Some models give their calls no `ref`.
      const call = Tools.callWith(ref ?? name, name, input === '' ? undefined : input)
      return { call, rest: call.invalidArguments ? block : Data.restOf(block, 'toolRequest') }
    }
    if (reasoning !== undefined) {
      return {
        part: { type: 'reasoning', text: reasoning, provider: NAME, data: Data.restOf(block, 'reasoning') ?? {} },
      }
    }
    if (media !== undefined)
      return { part: Blocks.mediaAt(media.url, undefined, media.contentType), rest: Data.restOf(block, 'media') }
    // Structured output, which hooks must see like any other answer.
    if (data !== undefined) return { text: Data.textOf(data), rest: { ...block, data: true } }
    return { part: { type: 'opaque', provider: NAME, data: Data.restOf(block) ?? {} } }
  },
  text(text, template) {
    const data = template?.text === undefined && template?.data !== undefined ? Data.parseOrKeep(text) : text
    return { ...Data.restOf(template ?? {}, 'text', 'data'), ...(typeof data === 'string' ? { text } : { data }) }
  },
  call({ id, name, arguments: input, invalidArguments: refused }, template) {
    const hasRef = template === undefined || template.toolRequest?.ref !== undefined
    const metadata = refused === undefined ? undefined : { ...template?.metadata, hooklineRefused: refused }
    return {
      ...Data.restOf({ ...template, ...(metadata && { metadata }) }),
      toolRequest: { ...(hasRef && { ref: id }), name, input },
    }
  },
  part(part) {
    if (part.type === 'opaque') return part.provider === NAME ? (part.data as Block) : undefined
    if (part.type !== 'reasoning')
      return { media: { url: Blocks.urlOf(part), ...(part.mediaType && { contentType: part.mediaType }) } }
    return { ...(part.provider === NAME && (part.data as object)), reasoning: part.text }
  },
}

/** The answer to a call that was written as one that must not run. Genkit has no form of its own for that. */
export function refusalOf({ toolRequest: { name, ref }, metadata }: ToolRequestPart): ToolResponsePart | undefined {
  if (metadata?.hooklineRefused === undefined) return undefined
  const output = `The arguments were refused: ${metadata.hooklineRefused}`
  return { toolResponse: { name, ...(ref !== undefined && { ref }), output }, metadata: { isError: true } }
}
