/** What a run has spent and produced when it pauses. It travels on the paused message, to the run that goes on. */

import { isRecord, load, save } from '../data.js'
import { type Artifact, storable } from '../tool-call/artifacts.js'
import type { Message, Usage } from '../types.js'

const KEY = 'hookline.carried'

export interface Carried {
  usage: Usage | undefined
  artifacts: Artifact[]
}

/** Gives `message` with `carried` in its metadata, or with nothing carried. */
export function carrying(message: Message, carried: Carried | undefined): Message {
  const { metadata: { [KEY]: _, ...metadata } = {}, ...rest } = message
  if (carried !== undefined && (carried.usage !== undefined || carried.artifacts.length > 0)) {
    metadata[KEY] = save({ usage: carried.usage, artifacts: storable(carried.artifacts) })
  }
  return Object.keys(metadata).length > 0 ? { ...rest, metadata } : rest
}

const isArtifact = (value: unknown): value is Artifact =>
  isRecord(value) && typeof value.name === 'string' && typeof value.content === 'string'

/** The caller has kept the message meanwhile, so whatever is malformed is passed over. */
export function carriedBy({ metadata }: Message): Carried | undefined {
  if (typeof metadata?.[KEY] !== 'string') return undefined
  try {
    const { usage, artifacts } = load(metadata[KEY]) as Carried
    const isUsage =
      isRecord(usage) && Object.entries(usage).every(([key, count]) => key === 'estimated' || Number.isFinite(count))
    return { usage: isUsage ? usage : undefined, artifacts: artifacts.filter(isArtifact) }
  } catch {
    return undefined
  }
}
