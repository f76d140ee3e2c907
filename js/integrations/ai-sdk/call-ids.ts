/**
 * All that the AI SDK shows a tool of a call, both when it asks about it and when it resumes it, is its id and input.
 * Ids repeat, as from the cache. Where staff decide, each reply's ids therefore get a tag, which only the AI SDK sees.
 */

import { randomBytes } from 'node:crypto'
import type { LanguageModelV4Content, LanguageModelV4StreamPart } from '@ai-sdk/provider'

const TAG = /-hl-[\w-]{7}$/

export const withoutTag = (id: string): string => id.replace(TAG, '')

export const tagOf = (id: string): string | undefined => TAG.exec(id)?.[0]

/** A part of a history, with the id that the model gave. */
export function untagged<Part extends { type: string; toolCallId?: string }>(part: Part): Part {
  return isTagged(part) ? { ...part, toolCallId: withoutTag(part.toolCallId as string) } : part
}

export const isTagged = ({ toolCallId }: { type: string; toolCallId?: string }): boolean =>
  typeof toolCallId === 'string' && TAG.test(toolCallId)

/** For the parts of one reply. With its tag, an id of OpenAI's still has no more than the 40 characters that it takes. */
export function tagger(): <Part extends LanguageModelV4Content | LanguageModelV4StreamPart>(part: Part) => Part {
  const tag = `-hl-${randomBytes(6).toString('base64url').slice(0, 7)}`
  const vendors = new Set<string>()
  return (part) => {
    const field = part.type === 'tool-call' ? 'toolCallId' : part.type.startsWith('tool-input-') ? 'id' : undefined
    if (field === undefined) return part
    const id = (part as Record<string, unknown>)[field] as string
    if ('providerExecuted' in part && part.providerExecuted) vendors.add(id)
    return vendors.has(id) ? part : { ...part, [field]: id + tag }
  }
}
