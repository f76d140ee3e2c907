/** Images and files, for frameworks that hold them as URLs. */

import type { MediaPart } from '../types.js'

const DATA_URL = /^data:([^;,]+);base64,/

export const mediaKind = (mediaType: string | undefined): MediaPart['type'] =>
  mediaType?.startsWith('image') ? 'image' : 'file'

/** A base64 `data:` URL becomes `data`. Without a `type`, the media type decides. */
export function mediaAt(url: string, type?: MediaPart['type'], mediaType?: string): MediaPart {
  const inline = DATA_URL.exec(url)
  const known = inline?.[1] ?? mediaType
  const source = inline ? { data: url.slice(inline[0].length) } : { url }
  return { type: type ?? mediaKind(known), ...source, ...(known && { mediaType: known }) }
}

export function urlOf({ url, data = '', mediaType = 'application/octet-stream' }: MediaPart): string {
  return url ?? `data:${mediaType};base64,${typeof data === 'string' ? data : Buffer.from(data).toString('base64')}`
}
