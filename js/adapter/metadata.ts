/** What a tool call gets of the metadata of the model call that asked for it. */

import { equalsCopy } from '../data.js'
import { metadataRequired } from '../pipeline/metadata.js'
import type { Metadata } from '../types.js'

const STAND_INS = new WeakSet<Metadata>()

/** An object for the hooks of a run whose caller gave none. */
export function standInMetadata(): Metadata {
  const metadata = {}
  STAND_INS.add(metadata)
  return metadata
}

export const isCallers = (metadata: Metadata | undefined): boolean => metadata !== undefined && !STAND_INS.has(metadata)

/** A model call's metadata. */
export interface AskersMetadata {
  /** Of `withMetadata`. */
  ambient: Metadata | undefined
  given: Metadata | undefined
  /** The fields of `given` before the hooks ran. */
  before: Metadata
  afterHooks: Metadata | undefined
  /** The keys that have another value in a model call that this one cannot be told from. */
  disputed?: ReadonlySet<string>
}

export function differingKeys(one: Metadata = {}, other: Metadata = {}): string[] {
  return Object.keys({ ...one, ...other }).filter((key) => !isSame(one[key], other[key]))
}

/** Metadata may contain itself, which `equalsCopy` cannot follow. */
function isSame(one: unknown, other: unknown): boolean {
  try {
    return equalsCopy(one, other)
  } catch {
    return false
  }
}

/** An object that belongs to none of the runs, and that throws at whoever reads a value on which they differ. */
function agreedOn(tool: string, metadata: Metadata | undefined, disputed: ReadonlySet<string>): Metadata {
  const agreed = { ...metadata }
  const open = { configurable: true, enumerable: true }
  for (const key of disputed) {
    Object.defineProperty(agreed, key, {
      ...open,
      get() {
        throw metadataRequired(tool, `two runs have asked for the very same call, and \`metadata.${key}\` differs`)
      },
      set: (value) => Object.defineProperty(agreed, key, { ...open, writable: true, value }),
    })
  }
  return agreed
}

/** `own` is what the tool call was given itself. If that is something else than the model call's, its values win. */
export function metadataFor(tool: string, asker: AskersMetadata, own: Metadata | undefined): Metadata | undefined {
  const { ambient, given, before, afterHooks, disputed } = asker
  const isAskers = own === undefined || own === given || own === ambient || differingKeys(own, before).length === 0
  if (isAskers) return disputed ? agreedOn(tool, afterHooks, disputed) : (afterHooks ?? own)
  if ([...Object.keys(afterHooks ?? {}), ...(disputed ?? [])].every((key) => key in own)) return own
  return Object.assign(agreedOn(tool, afterHooks, disputed ?? new Set()), own)
}
