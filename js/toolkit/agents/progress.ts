/** How far a sub-agent has got, as text for its task's record. See src/toolkit/delegation/log.rs. */

import { load, save } from '../../data.js'
import { type Artifact, mergeArtifacts, storable } from '../../tool-call/artifacts.js'
import type { Message } from '../../types.js'

export interface Progress {
  messages: Message[]
  artifacts: Artifact[]
}

/** What follows the first `kept` messages of an earlier progress, and the artifacts that are new since. */
type Change = Progress & { kept?: number }

/** What JSON has no form for, such as an object in a provider's data, is saved as JSON makes it. */
export function saveProgress({ messages, artifacts, kept }: Change): string {
  const progress = { messages, artifacts: storable(artifacts), kept }
  return save(progress) ?? JSON.stringify(progress)
}

export function saveChange(from: Progress, { messages, artifacts }: Progress): string {
  let kept = 0
  while (kept < messages.length && messages[kept] === from.messages[kept]) kept++
  const known = new Set(from.artifacts)
  return saveProgress({ messages: messages.slice(kept), artifacts: artifacts.filter((each) => !known.has(each)), kept })
}

/** `saved` is a whole progress, and then any changes. */
export function loadProgress(saved: readonly string[]): Progress {
  const changes = saved.map((text) => load(text) as Change)
  const messages: Message[] = []
  for (const change of changes) {
    messages.length = change.kept ?? 0
    for (const message of change.messages) messages.push(message)
  }
  return {
    messages,
    artifacts: mergeArtifacts(
      [],
      changes.flatMap(({ artifacts }) => artifacts),
    ),
  }
}
