import { BUILTIN } from '../brand.js'
import { isRecord } from '../data.js'
import { Placeholders, type Redaction } from '../driver/placeholders.js'
import type { Rewritable } from '../driver/request-call.js'
import { rewriteData, rewriteNative } from '../driver/texts.js'
import { callNative, native } from '../native.js'
import { aBoolean, aListOf, aName, checkOptions, oneOf, rule } from '../options.js'
import type { Plan } from '../pipeline/plan.js'
import type { RedactionEffects } from '../protocol.js'
import { asMiddleware, encodeOptions, MODEL_HOOKS, type ModelBuiltin } from './builtin.js'
import { toLinearPattern } from './redaction-pattern.js'

const KINDS = ['apiKey', 'privateKey', 'email', 'phone', 'card', 'iban', 'secret'] as const

export type SensitiveKind = (typeof KINDS)[number]

export interface RedactionOptions {
  /** Default: all of them. */
  detect?: readonly SensitiveKind[]
  /** More to redact, as a list or by label. Patterns run in linear time, so without lookaround or backreferences. */
  patterns?: readonly (RegExp | string)[] | Record<string, RegExp | string>
  /** Puts the values back into the reply and its tool arguments. Default `true`. */
  restore?: boolean
  /** Makes placeholders the same in every process, so that they can share cache entries. Default: a random one. */
  secret?: string
}

const isPattern = (pattern: unknown): boolean => pattern instanceof RegExp || aName.test(pattern)

function labelOf(name: string): string {
  const label = name
    .replace(/([a-z0-9])([A-Z])/g, '$1_$2')
    .toUpperCase()
    .replace(/[^A-Z0-9]+/g, '_')
    .slice(0, 64)
  return /[A-Z]/.test(label) ? label : 'REDACTED'
}

/**
 * Replaces keys, secrets, emails, phone and card numbers and IBANs with placeholders before the provider sees them.
 *
 * @example
 * createRedactionMiddleware({ patterns: { employeeId: /\bE-\d{6}\b/ } })
 */
export function createRedactionMiddleware(options: RedactionOptions = {}): ModelBuiltin {
  checkOptions('createRedactionMiddleware', options, {
    detect: aListOf(oneOf(...KINDS)),
    patterns: rule(
      'an array or object of regular expressions',
      (given) =>
        (Array.isArray(given) || (isRecord(given) && !isPattern(given))) && Object.values(given).every(isPattern),
    ),
    restore: aBoolean,
    secret: aName,
  })
  const patterns = Object.entries(options.patterns ?? {}).map(([name, pattern]) => [
    labelOf(name),
    toLinearPattern(pattern),
  ])
  const engine = callNative(() => new native.NativeRedaction(encodeOptions({ ...options, patterns })))
  const [candidate, unfinished] = engine.streamPatterns().map((source) => new RegExp(source, 'i')) as [RegExp, RegExp]
  const redaction = { engine, restores: options.restore ?? true, candidate, unfinished, conversations: new WeakMap() }
  const effects: RedactionEffects<Rewritable> & { redaction: Redaction } = {
    redaction,
    redact(call) {
      call.placeholders ??= new Placeholders()
      call.redact(call.placeholders, redaction)
    },
    restore(call) {
      // A reply may be reported by hand for a context that another process prepared.
      call.placeholders ??= Placeholders.none(redaction)
      return call.replace(call.placeholders.restore(call.reply))
    },
  }
  return asMiddleware('redaction', { handle: engine.builtin(), effects }, MODEL_HOOKS)
}

/** Redacts data that leaves outside any model call. A value that it has found once is known in all later data. */
export function redactorFor(
  plans: readonly Plan[],
  principal: string | undefined,
  walk: typeof rewriteNative = rewriteData,
): <T>(value: T) => T {
  const placeholders = new Placeholders()
  const redactions = plans
    .flatMap(({ list }) => list)
    .flatMap((item) => ((item[BUILTIN]?.effects ?? {}) as { redaction?: Redaction }).redaction ?? [])
  return (value) => redactions.reduce((each, redaction) => placeholders.redact(each, walk, redaction, principal), value)
}

/** For data in a vendor's shape, such as a search query. */
export const redactAlone = <T>(plan: Plan, principal: string | undefined, value: T): T =>
  redactorFor([plan], principal, rewriteNative)(value)
