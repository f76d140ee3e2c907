/** Images and files that a server does not take. The model reads a note in their place. */

import { Data, Identity } from '../../adapter/index.js'
import type { MediaPart, Message } from '../../index.js'
import { inlineOf, isTextType } from './media.js'
import { type Fields, isMedia } from './protocol.js'
import type { Remedy } from './remedies.js'

/** Every vendor takes these, and text. */
const COMMON_TYPES = /^(image\/(png|jpeg|gif|webp)|application\/pdf)$/

export function isCommonMedia(part: MediaPart): boolean {
  const inline = inlineOf(part)
  return (
    inline === undefined ||
    (inline.base64 !== '' && COMMON_TYPES.test(inline.mediaType)) ||
    isTextType(inline.mediaType)
  )
}

/** Whether a protocol can carry the part, in a message of that role. */
export type TakesMedia = (part: MediaPart, role: Message['role']) => boolean

/** What a user has just attached stays, so that the call fails and says why. */
export function withoutRefusedMedia(messages: Message[], takes: TakesMedia): Message[] {
  return messages.map((message, at) => {
    const { role, content, parts } = message
    if (parts === undefined || (role === 'user' && at === messages.length - 1)) return message
    const refused = parts.filter(isMedia).filter((part) => !takes(part, role))
    if (refused.length === 0) return message
    const notes = refused.map((part) => {
      const type = inlineOf(part)?.mediaType ?? part.mediaType ?? 'unknown'
      return `[An attachment of type ${type} was left out, because this model cannot take it.]`
    })
    const kept = parts.filter((part) => !refused.includes(part as MediaPart))
    return {
      ...message,
      content: [content, ...notes].join('\n').trimStart(),
      parts: kept.length > 0 ? kept : undefined,
    }
  })
}

const MEDIA_BLOCK = /^(image|document|image_url|input_audio|file|input_image|input_file)$/
const MEDIA_REFUSAL =
  /image|\bpdf\b|\baudio\b|media[ _](type|download|processing)|mime type|\.document\b|file_data|download/i
/** The request is too large as a whole, which no one item is to blame for. */
const OVERFLOW = /too long|context (length|window|size)/i
const NOTE = '[An attachment was left out, because the server refused it.]'

const listField = (body: Fields): string => (body.messages === undefined ? 'input' : 'messages')

/** `holder` is a message, an item or a tool's result. */
function replaceMedia(holder: Fields, replace: (block: Fields) => Fields): Fields {
  const field = Array.isArray(holder.output) ? 'output' : 'content'
  const blocks = holder[field]
  if (!Array.isArray(blocks)) return holder
  const each = (block: unknown): unknown => {
    if (!Data.isRecord(block)) return block
    if (block.type === 'tool_result') return replaceMedia(block, replace)
    return MEDIA_BLOCK.test(String(block.type)) ? replace(block) : block
  }
  return { ...holder, [field]: blocks.map(each) }
}

/** A prompt-cache mark moves from request to request. */
const nameOf = ({ cache_control, prompt_cache_breakpoint, ...block }: Fields): string => Identity.of(block).id

function mediaIn(message: Fields): string[] {
  const names: string[] = []
  replaceMedia(message, (block) => {
    names.push(nameOf(block))
    return block
  })
  return names
}

/** Whether it is what a user has just said. Tools' results, and their media, travel in messages of that role too. */
function isUsersLatest(list: Fields[], at: number): boolean {
  const { role, content } = list[at] as Fields
  if (at < list.length - 1 || role !== 'user' || list[at - 1]?.role === 'tool') return false
  return !(Array.isArray(content) && content[0]?.type === 'tool_result')
}

/** Blames the message that the server names, else the latest with media, since the others were taken before; then all. */
export const refusedMedia: Remedy = {
  notice: 'an image or file was replaced by a note to the model',
  blame(reason, body, isRepeat) {
    const list = body[listField(body)]
    if (!Array.isArray(list) || !MEDIA_REFUSAL.test(reason) || OVERFLOW.test(reason)) return []
    const media = list.map(mediaIn)
    const named = Number(/\b(?:messages|input)\.?\[?(\d+)/.exec(reason)?.[1])
    const at = media[named]?.length ? named : media.findLastIndex((names) => names.length > 0)
    if (at < 0 || isUsersLatest(list, at)) return []
    return isRepeat ? media.filter((_, each) => !isUsersLatest(list, each)).flat() : (media[at] as string[])
  },
  mend({ body, options }, blamed) {
    const field = listField(body)
    const list = body[field]
    if (!Array.isArray(list)) return { body, options }
    const note = { type: field === 'input' ? 'input_text' : 'text', text: NOTE }
    const replace = (block: Fields): Fields => (blamed.has(nameOf(block)) ? note : block)
    const mended = list.map((message, at) => (isUsersLatest(list, at) ? message : replaceMedia(message, replace)))
    return { body: { ...body, [field]: mended }, options }
  },
}
