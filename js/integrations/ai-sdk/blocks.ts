/** The AI SDK's content blocks, in prompts and in replies. */

import type {
  LanguageModelV4Content,
  LanguageModelV4Message,
  LanguageModelV4ToolResultOutput,
  SharedV4FileData,
  SharedV4ProviderOptions,
} from '@ai-sdk/provider'
import { Blocks, Data, type Dialect, type Piece, Tools } from '../../adapter/index.js'
import type { MediaPart, Part } from '../../index.js'
import { forInstalledVersion } from './version-6.js'

export const NAME = 'ai-sdk'

export type PromptBlock = Exclude<LanguageModelV4Message['content'], string>[number]
export type ResultBlock = Extract<LanguageModelV4ToolResultOutput, { type: 'content' }>['value'][number]

/** The blocks of prompts and of replies differ in little but the name of this field. */
type Extras = 'providerOptions' | 'providerMetadata'

type Block = { [field in Extras]?: SharedV4ProviderOptions } & (
  | { type: 'text' | 'reasoning'; text: string }
  | { type: 'file'; data: SharedV4FileData; mediaType: string; filename?: string }
  | { type: 'tool-call'; toolCallId: string; toolName: string; input: unknown; providerExecuted?: boolean }
  | { type: 'other' }
)

/** Given an `itemId`, OpenAI reads the stored item and not the block. `logprobs` spell the old text out. */
export function withoutEchoes(extras: SharedV4ProviderOptions | undefined): SharedV4ProviderOptions | undefined {
  if (extras === undefined) return undefined
  return Object.fromEntries(Object.entries(extras).map(([vendor, { itemId, logprobs, ...own }]) => [vendor, own]))
}

function readFile({ data, mediaType, filename }: Extract<Block, { type: 'file' }>): MediaPart | undefined {
  const source = data.type === 'data' ? { data: data.data } : data.type === 'url' ? { url: data.url.href } : undefined
  return source && { type: Blocks.mediaKind(mediaType), ...source, mediaType, ...(filename && { filename }) }
}

function dialect<Native>(extras: Extras): Dialect<Native> {
  const isReply = extras === 'providerMetadata'
  const withExtras = (block: object, value: unknown): Block => (value ? { ...block, [extras]: value } : block) as Block
  const blocks: Dialect<Block> = {
    read(block): Piece {
      const own = block[extras]
      if (block.type === 'text') return { text: block.text, rest: own }
      if (block.type === 'reasoning') {
        return { part: { type: 'reasoning', text: block.text, provider: NAME, ...(own && { data: own }) } }
      }
      if (block.type === 'tool-call' && !block.providerExecuted) {
        const { toolCallId, toolName, input } = block
        const call = isReply
          ? Tools.parseCall(toolCallId, toolName, input as string)
          : Tools.callWith(toolCallId, toolName, input)
        if (own !== undefined) call.providerData = { [NAME]: own }
        return { call, rest: call.invalidArguments && input }
      }
      if (block.type === 'file' && block.data.type === 'text' && !isReply) {
        return { text: block.data.text, rest: Data.restOf(block, 'data') }
      }
      const file = block.type === 'file' ? readFile(block) : undefined
      if (file !== undefined) return { part: file, rest: own }
      return { part: { type: 'opaque', provider: NAME, data: Data.restOf(block) } }
    },
    text(text, template) {
      if (template?.type === 'file') return { ...template, data: { type: 'text', text } }
      return withExtras({ type: 'text', text }, withoutEchoes(template?.[extras]))
    },
    call(call, template) {
      const { id, name, providerData } = call
      const input = isReply ? Tools.argumentsJson(call) : call.arguments
      const own = withoutEchoes(providerData?.[NAME] as SharedV4ProviderOptions | undefined)
      return withExtras({ ...template, type: 'tool-call', toolCallId: id, toolName: name, input }, own)
    },
    part(part: Part) {
      if (part.type === 'opaque') return part.provider === NAME ? (part.data as Block) : undefined
      if (part.type === 'reasoning') {
        const isOwn = part.provider === NAME
        if (!isOwn && !isReply && part.provider !== undefined) return undefined
        return withExtras({ type: 'reasoning', text: part.text }, isOwn && part.data)
      }
      const { url, data = '', filename } = part
      const mediaType = part.mediaType ?? (part.type === 'image' ? 'image/*' : 'application/octet-stream')
      const source: SharedV4FileData = url === undefined ? { type: 'data', data } : { type: 'url', url: new URL(url) }
      return { type: 'file', data: source, mediaType, ...(filename && { filename }) }
    },
  }
  return blocks as Dialect<unknown> as Dialect<Native>
}

export const PROMPT = forInstalledVersion(dialect<PromptBlock>('providerOptions'))
export const RESULT = forInstalledVersion(dialect<ResultBlock>('providerOptions'), true)
export const REPLY = forInstalledVersion(dialect<LanguageModelV4Content>('providerMetadata'))
