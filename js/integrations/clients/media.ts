/** The bytes or address of an image or file, in the forms that the vendors take. */

import { Blocks, Check } from '../../adapter/index.js'
import type { MediaPart } from '../../index.js'

export interface Inline {
  mediaType: string
  base64: string
}

const DATA_URL = /^data:([^,;]+)[^,]*;base64,/i

/** How the base64 of each format begins. */
const SIGNATURES: [RegExp, string][] = [
  [/^iVBORw0KGg/, 'image/png'],
  [/^\/9j\//, 'image/jpeg'],
  [/^R0lGOD[dl]/, 'image/gif'],
  [/^UklGR.{6}XRUJQ/, 'image/webp'],
  [/^JVBERi[0-3]/, 'application/pdf'],
]

/** The vendors refuse a type in capitals or with parameters, and an image whose bytes are of another type. */
function typed(given: string, base64: string): Inline {
  const declared = given.replace(/;.*/s, '').trim().toLowerCase()
  const found = isTextType(declared) ? undefined : SIGNATURES.find(([start]) => start.test(base64))
  return { mediaType: found?.[1] ?? declared, base64 }
}

export const isTextType = (mediaType: string): boolean => /^(text\/|application\/(json|xml|yaml)\b)/.test(mediaType)

/** The part's bytes, or nothing if it is only an address. */
export function inlineOf({ type, data, url, mediaType }: MediaPart): Inline | undefined {
  const source: unknown = data ?? url
  if (typeof source !== 'string' && !(ArrayBuffer.isView(source) && data !== undefined)) {
    throw Check.invalidRequest(
      `a part of type '${type}' needs \`data\` (base64 or bytes) or a \`url\`, not ${Check.kindOf(source)}`,
    )
  }
  const head = typeof source === 'string' ? DATA_URL.exec(source) : null
  if (head !== null) return typed(mediaType ?? (head[1] as string), head.input.slice(head[0].length))
  if (data === undefined || data === null) return undefined
  if (!mediaType) throw Check.invalidRequest(`a part of type '${type}' with \`data\` needs a \`mediaType\``)
  const base64 =
    typeof data === 'string' ? data : Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString('base64')
  return typed(mediaType, base64)
}

export function urlOf(part: MediaPart): string {
  const inline = inlineOf(part)
  return Blocks.urlOf(inline ? { type: part.type, data: inline.base64, mediaType: inline.mediaType } : part)
}

export const isImage = (part: MediaPart, inline: Inline | undefined): boolean =>
  inline ? inline.mediaType.startsWith('image/') : part.type === 'image' || /^image\//i.test(part.mediaType ?? '')

/** The contents of a text file. The vendors take only PDF as a file's bytes. */
export function textOf(inline: Inline | undefined): string | undefined {
  if (inline === undefined || !isTextType(inline.mediaType)) return undefined
  return new TextDecoder().decode(Buffer.from(inline.base64, 'base64'))
}
