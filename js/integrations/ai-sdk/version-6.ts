/** ai 6 holds a file in a block in another form than ai 7 does. */

import type { SharedV4FileData } from '@ai-sdk/provider'
import { wrapLanguageModel } from 'ai'
import type { Dialect } from '../../adapter/index.js'

interface Block {
  type: string
  data?: unknown
  url?: string
  mediaType?: string
  filename?: string
}

/** The AI SDK gives every model that it wraps the version of its own specification. */
const { specificationVersion } = wrapLanguageModel({ model: { specificationVersion: 'v3' } as never, middleware: {} })

function toPresent(block: Block): Block {
  const { type, url, mediaType = type === 'image-url' ? 'image/*' : 'application/octet-stream' } = block
  if (!/^(file|media|(image|file)-(data|url))$/.test(type)) return block
  const given = url !== undefined && URL.canParse(url) ? new URL(url) : block.data
  if (given === undefined) return block
  const data = given instanceof URL ? { type: 'url', url: given } : { type: 'data', data: given }
  return { ...block, type: 'file', data, mediaType }
}

function toOld(block: Block, isInResult: boolean): Block {
  const source = block.data as SharedV4FileData
  if (block.type !== 'file' || (source.type !== 'data' && source.type !== 'url')) return block
  if (!isInResult) return { ...block, data: source.type === 'url' ? source.url : source.data }
  const kind = block.mediaType?.startsWith('image/') ? 'image' : 'file'
  if (source.type === 'url') return { type: `${kind}-url`, url: source.url.href, mediaType: block.mediaType }
  const data = typeof source.data === 'string' ? source.data : Buffer.from(source.data).toString('base64')
  return { ...block, type: `${kind}-data`, data }
}

/** The dialect for the installed version. In a tool's result, ai 6 has a type of block for each kind of file. */
export function forInstalledVersion<Native extends Block>(
  present: Dialect<Native>,
  isInResult = false,
): Dialect<Native> {
  if ((specificationVersion as string) !== 'v3') return present
  return {
    ...present,
    read: (block) => present.read(toPresent(block) as Native),
    part(part) {
      const block = present.part(part)
      return block && (toOld(block, isInResult) as Native)
    },
  }
}
