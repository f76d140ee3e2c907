/** A vendor's own settings that restrict where a request's data goes or what its reply may be. No reroute may drop one. */

import { isPlain, isRecord } from '../data.js'

const PRIVACY = 'inferencegeo|zerodataretention|zdr|disallowprompttraining|hipaacompliant|only|ignore'
const GUARDS = 'guardrailconfig|guardrails|modelarmorconfig|moderation|safeprompt'
const CONTENT = 'instructions|datasources|documents|searchparameters'
const FORM = 'allowedtools|logitbias|grammar|guided(json|regex|choice|grammar)|audio|logprobs|toplogprobs'
const DEMAND = new RegExp(`^(${[PRIVACY, GUARDS, CONTENT, FORM].join('|')})$`)

/** Records that hold further settings, such as OpenRouter's `provider`. */
const NESTED = /^(provider|extrabody)$/

function isDemand(name: string, value: unknown): boolean {
  const list = Array.isArray(value) ? value : undefined
  if (!value || (typeof value === 'object' && Object.keys(value).length === 0)) return false
  switch (name) {
    case 'safetysettings':
      return list?.some((each) => !/^(OFF|BLOCK_NONE)$/.test(each?.threshold)) ?? true
    case 'modalities':
    case 'responsemodalities':
      return list?.some((each) => String(each).toLowerCase() !== 'text') ?? true
    case 'datacollection':
      return value === 'deny'
    case 'inferencegeo':
      return value !== 'global'
    case 'structuredoutputs':
      return isRecord(value)
    default:
      return DEMAND.test(name)
  }
}

/** Names the first, in any spelling. A model object's fields are its own configuration, and no part of the request. */
export function demandIn(records: readonly unknown[], isNested = false): string | undefined {
  for (const record of records) {
    if (!isRecord(record) || !isPlain(record)) continue
    for (const [key, value] of Object.entries(record)) {
      const name = key.replaceAll('_', '').toLowerCase()
      const found = isDemand(name, value) ? key : !isNested && NESTED.test(name) ? demandIn([value], true) : undefined
      if (found !== undefined) return found
    }
  }
  return undefined
}
