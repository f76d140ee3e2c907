/** The settings that vendors have in common and a request has no field for, on their way to another provider. */

import { isRecord } from '../data.js'
import type { CompletionRequest } from '../types.js'

export interface SharedSettings {
  topP?: number
  stop?: string[]
  seed?: number
  frequencyPenalty?: number
  presencePenalty?: number
  parallelToolCalls?: boolean
  store?: boolean
}

/** It survives a spread, as on the way through a provider that has middleware of its own. */
export const SETTINGS: unique symbol = Symbol('hookline.settings')

const NUMBERS = { topp: 'topP', seed: 'seed', frequencypenalty: 'frequencyPenalty', presencepenalty: 'presencePenalty' }

/** Reads them in any vendor's or framework's spelling. A later record wins. */
export function settingsIn(records: readonly unknown[]): SharedSettings {
  const settings: SharedSettings = {}
  for (const [key, value] of records.filter(isRecord).flatMap(Object.entries)) {
    const name = key.replaceAll('_', '').toLowerCase()
    if (typeof value === 'number' && Object.hasOwn(NUMBERS, name)) {
      Object.assign(settings, { [NUMBERS[name as keyof typeof NUMBERS]]: value })
    } else if (typeof value === 'boolean') {
      if (name === 'paralleltoolcalls') settings.parallelToolCalls = value
      if (name === 'disableparalleltooluse') settings.parallelToolCalls = !value
      if (name === 'store') settings.store = value
    } else if ((name === 'stop' || name === 'stopsequences') && value?.length > 0) {
      settings.stop = [value].flat()
    }
  }
  return settings
}

/** What the model that a request was written for would have been sent. */
export const settingsOf = (request: CompletionRequest & { [SETTINGS]?: SharedSettings }): SharedSettings =>
  request[SETTINGS] ?? {}
