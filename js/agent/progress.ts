/** How far a run has got, as text for a task's record or a checkpoint. See src/toolkit/delegation/log.rs. */

import { load, save } from '../data.js'
import { type Artifact, mergeArtifacts, storable } from '../tool-call/artifacts.js'
import type { Message } from '../types.js'

export interface Progress<State = unknown> {
  messages: Message[]
  artifacts: Artifact[]
  /** Small, and saved whole each time. */
  state?: State | undefined
}

/** What follows the first `kept` messages of an earlier progress, and the artifacts that are new since. */
type Change<State = unknown> = Progress<State> & { kept?: number }

/** See `Saving` in src/toolkit/delegation/task.rs. */
export type Saving = 'whole' | 'logged' | 'needsWhole' | 'lost'

/** What JSON has no form for, such as an object in a provider's data, is saved as JSON makes it. */
export function saveProgress({ messages, artifacts, kept, state }: Change): string {
  const progress = { messages, artifacts: storable(artifacts), kept, state }
  return save(progress) ?? JSON.stringify(progress)
}

function saveChange(from: Progress, { messages, artifacts, state }: Progress): string {
  let kept = 0
  while (kept < messages.length && messages[kept] === from.messages[kept]) kept++
  const known = new Set(from.artifacts)
  const added = artifacts.filter((each) => !known.has(each))
  return saveProgress({ messages: messages.slice(kept), artifacts: added, kept, state })
}

/** Sends each progress as a change of the one before, or whole where the engine asks for that. */
export class ProgressWriter {
  private logged: Progress | undefined

  /** `send` gives a `Saving` as JSON. */
  async write(progress: Progress, send: (text: string, isChange: boolean) => Promise<string>): Promise<Saving> {
    const { logged } = this
    this.logged = undefined
    let saving: Saving = logged ? JSON.parse(await send(saveChange(logged, progress), true)) : 'needsWhole'
    if (saving === 'needsWhole') saving = JSON.parse(await send(saveProgress(progress), false))
    if (saving === 'logged') this.logged = progress
    return saving
  }
}

/** `saved` is a whole progress, and then any changes. */
export function loadProgress<State>(saved: readonly string[]): Progress<State> {
  const changes = saved.map((text) => load(text) as Change<State>)
  const messages: Message[] = []
  for (const change of changes) {
    messages.length = change.kept ?? 0
    for (const message of change.messages) messages.push(message)
  }
  const artifacts = changes.flatMap((change) => change.artifacts)
  return { messages, artifacts: mergeArtifacts([], artifacts), state: changes.at(-1)?.state }
}
