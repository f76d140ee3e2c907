/** Runs the user's own detectors on the texts that they have not seen yet. */

import { ConfigurationError } from '../errors.js'
import { native } from '../native.js'
import type { Later } from '../wire.js'

export interface DetectorContext {
  principal: string | undefined
  /** Aborts when the call does. */
  signal: AbortSignal | undefined
}

/** Gives the values in `text` that must be hidden, each as it is written there. */
export type Detector = (text: string, context: DetectorContext) => Iterable<string> | PromiseLike<Iterable<string>>

/** Each value with its detector's place. */
type Values = [number, string][]

const REMEMBERED_TEXTS = 20_000

const isThenable = (value: unknown): boolean => typeof (value as PromiseLike<unknown>)?.then === 'function'

export class OwnDetectors {
  /** Whether one of them has given a promise. */
  waits = false
  private readonly detectors: [name: string, detect: Detector][]
  /** By the digest of a principal and a text, what was found when it was shown. The latest used comes last. */
  private readonly seen = new Map<string, Values>()

  constructor(detectors: Record<string, Detector>) {
    this.detectors = Object.entries(detectors)
  }

  /** The values in `texts`, as the engine takes them. */
  find(texts: readonly string[], context: DetectorContext): Later<string> {
    const found = new Set<Values>()
    const fresh = new Map<string, string>()
    const whose = JSON.stringify(context.principal ?? null)
    for (const text of new Set(texts)) {
      if (text === '') continue
      const key = native.digestText(whose + text)
      const values = this.seen.get(key)
      if (values === undefined) fresh.set(key, text)
      else found.add(this.note(key, values))
    }
    const finish = (results: unknown[]): string => {
      const values = results.flatMap((result, place) => this.read(result, place))
      for (const key of fresh.keys()) this.note(key, values)
      return JSON.stringify([...found, values].flat())
    }
    if (fresh.size === 0) return finish([])
    const text = [...fresh.values()].join('\n\n')
    const results: unknown[] = []
    for (const [, detect] of this.detectors) {
      const result = detect(text, context)
      // A later detector may throw before anybody waits for this one.
      if (isThenable(result)) Promise.resolve(result).catch(() => {})
      results.push(result)
    }
    if (!results.some(isThenable)) return finish(results)
    this.waits = true
    return Promise.all(results).then(finish)
  }

  private read(result: unknown, place: number): Values {
    const isList = typeof result === 'object' && result !== null && Symbol.iterator in result
    const values = isList ? [...new Set(result as Iterable<unknown>)] : undefined
    if (values?.every((value) => typeof value === 'string')) {
      return values.map((value) => [place, value.trim().toWellFormed()])
    }
    const name = this.detectors[place]?.[0]
    throw new ConfigurationError(`createRedactionMiddleware: \`detectors.${name}\` must return a list of strings`)
  }

  private note(key: string, values: Values): Values {
    this.seen.delete(key)
    this.seen.set(key, values)
    if (this.seen.size > REMEMBERED_TEXTS) this.seen.delete(this.seen.keys().next().value as string)
    return values
  }
}
