/**
 * The cache remembers the digests of a conversation's long stretches for as long as its messages live. A translated
 * message lives for one call, so these objects stand in for them. A wrong match costs time and nothing else.
 */

import type { Message } from '../types.js'

const MAX_CONVERSATIONS = 256
const NAME_LENGTH = 64

/** Held weakly, because the stretches hold the conversation's text. */
const RECENT = new Map<string, WeakRef<object[]>>()

export function anchorsFor(messages: readonly Message[]): object[] | undefined {
  if (messages.length < 8) return undefined
  const name = `${messages[1]?.content.slice(0, NAME_LENGTH)}${messages[2]?.content.slice(0, NAME_LENGTH)}`
  let anchors = RECENT.get(name)?.deref()
  if (anchors === undefined) {
    if (RECENT.size >= MAX_CONVERSATIONS) RECENT.delete(RECENT.keys().next().value as string)
    anchors = []
    // A slice would keep the whole text alive.
    RECENT.set(structuredClone(name), new WeakRef(anchors))
  }
  while (anchors.length < messages.length) anchors.push({})
  return anchors
}
