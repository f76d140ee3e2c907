/** Between MCP's results and ours. */

import { isDeepStrictEqual } from 'node:util'
import { isRecord, type MediaPart, type Part, ToolError, ToolOutput, toolMessage } from '../../internal.js'
import type { CallToolResult, ContentBlock } from './protocol.js'

const UNKNOWN_TYPE = 'application/octet-stream'

function fromBlock(block: ContentBlock): string | MediaPart {
  if (block.type === 'text') return block.text
  if (block.type === 'resource_link') return JSON.stringify(block)
  if (block.type !== 'resource') return mediaPart(block.data, block.mimeType)
  const { resource } = block
  if ('text' in resource) return resource.text
  return { ...mediaPart(resource.blob, resource.mimeType), filename: resource.uri.split(/[/:]/).at(-1) }
}

function mediaPart(data: string, mediaType = UNKNOWN_TYPE): MediaPart {
  return { type: mediaType.startsWith('image/') ? 'image' : 'file', data, mediaType }
}

function isJsonOf(text: string, value: unknown): boolean {
  try {
    return isDeepStrictEqual(JSON.parse(text), value)
  } catch {
    return false
  }
}

/** What a tool gives for a server's result. It throws for an error. With an output schema, text is only a rendering. */
export function fromMcpResult({ content, structuredContent, isError }: CallToolResult, hasSchema: boolean): unknown {
  const items = content.map(fromBlock)
  const text = items.filter((item) => typeof item === 'string').join('\n')
  const parts = items.filter((item) => typeof item !== 'string')
  if (isError) {
    const message = text || JSON.stringify(structuredContent) || 'The tool failed, and its server gave no reason'
    throw new ToolError('custom-error', message, { cause: structuredContent })
  }
  // In the protocol's older revisions, some servers write null for none.
  const isStructured = hasSchema || structuredContent != null
  let result: unknown = isStructured ? structuredContent : text
  if (isStructured && text && !hasSchema && !isJsonOf(text, structuredContent)) result = { text, structuredContent }
  return parts.length > 0 ? new ToolOutput(result, parts) : result
}

function toBlocks(part: Part): ContentBlock[] {
  if (part.type === 'reasoning' || part.type === 'opaque') return []
  const { url, filename, mediaType: mimeType = UNKNOWN_TYPE } = part
  if (part.data === undefined) {
    return url === undefined
      ? []
      : [{ type: 'resource_link', uri: url, name: filename ?? url, mimeType: part.mediaType }]
  }
  const data = typeof part.data === 'string' ? part.data : Buffer.from(part.data).toString('base64')
  const [type] = mimeType.split('/')
  if (type === 'image' || type === 'audio') return [{ type, data, mimeType }]
  const uri = `attachment:${encodeURIComponent(filename?.toWellFormed() ?? 'file')}`
  return [{ type: 'resource', resource: { uri, mimeType, blob: data } }]
}

export const failure = (text: string): CallToolResult => ({ content: [{ type: 'text', text }], isError: true })

/** The text is what an agent would show its model. An object also goes as structured content. */
export function toMcpResult(value: unknown): CallToolResult {
  const { result, parts } = value instanceof ToolOutput ? value : { result: value, parts: [] }
  const { content: text, isError } = toolMessage({ toolCallId: '', result: result === undefined ? '' : result })
  if (isError) return failure(text)
  const content: ContentBlock[] = [
    ...(text === '' ? [] : [{ type: 'text' as const, text }]),
    ...parts.flatMap(toBlocks),
  ]
  const json: unknown = isRecord(result) && JSON.parse(text)
  return isRecord(json) ? { content, structuredContent: json } : { content }
}
