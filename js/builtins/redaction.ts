import { BUILTIN } from '../brand.js'
import { isRecord } from '../data.js'
import { type Detector, OwnDetectors } from '../driver/own-detectors.js'
import { Placeholders, type Redaction, textsOf } from '../driver/placeholders.js'
import type { Rewritable } from '../driver/request-call.js'
import { rewriteData, rewriteNative } from '../driver/texts.js'
import { ConfigurationError } from '../errors.js'
import { callNative, native } from '../native.js'
import { aBoolean, aListOf, aName, checkOptions, oneOf, rule } from '../options.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import type { RedactionEffects } from '../protocol.js'
import { asMiddleware, encodeOptions, MODEL_HOOKS, type ModelBuiltin } from './builtin.js'
import { toLinearPattern } from './redaction-pattern.js'

const KINDS = ['apiKey', 'privateKey', 'email', 'phone', 'card', 'iban', 'ssn', 'ipAddress', 'secret'] as const

export type SensitiveKind = (typeof KINDS)[number]

export interface RedactionOptions {
  /** Default: all of them. */
  detect?: readonly SensitiveKind[]
  /** More to redact, as a list or by label. Patterns run in linear time, so without lookaround or backreferences. */
  patterns?: readonly (RegExp | string)[] | Record<string, RegExp | string>
  /**
   * Functions that find more, by label. Each is given the text that it has not seen yet, and returns the values in it,
   * at once or in a promise. If one throws, the call fails and nothing is sent.
   *
   * @example
   * createRedactionMiddleware({ detectors: { name: (text) => customers.filter((name) => text.includes(name)) } })
   */
  detectors?: Record<string, Detector>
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
 * Replaces keys, secrets and personal data such as emails, phone numbers and cards with placeholders before the provider sees them.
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
    detectors: rule(
      'an object of functions',
      (given) => isRecord(given) && Object.values(given).every((each) => typeof each === 'function'),
    ),
    restore: aBoolean,
    secret: aName,
  })
  const patterns = Object.entries(options.patterns ?? {}).map(([name, pattern]) => [
    labelOf(name),
    toLinearPattern(pattern),
  ])
  const labels = Object.keys(options.detectors ?? {}).map(labelOf)
  const detectors = labels.length > 0 ? new OwnDetectors(options.detectors ?? {}) : undefined
  const engine = callNative(
    () => new native.NativeRedaction(encodeOptions({ ...options, patterns, detectors: labels })),
  )
  const [candidate, unfinished] = engine.streamPatterns().map((source) => new RegExp(source, 'i')) as [RegExp, RegExp]
  const redaction = {
    engine,
    restores: options.restore ?? true,
    detectors,
    candidate,
    unfinished,
    conversations: new WeakMap(),
  }
  const effects: RedactionEffects<Rewritable> & { redaction: Redaction } = {
    redaction,
    redact(call) {
      call.placeholders ??= new Placeholders()
      const { placeholders, principal } = call
      if (detectors === undefined) return call.redact(placeholders, redaction)
      const { signals } = call
      const signal = signals && signals.length > 1 ? AbortSignal.any(signals) : signals?.[0]
      const redact = (values: string): void => {
        placeholders.expect(redaction, values)
        call.redact(placeholders, redaction)
        if (call.stopped) placeholders.close()
      }
      const found = detectors.find(call.texts(), { principal, signal })
      return typeof found === 'string' ? redact(found) : found.then(redact)
    },
    restore(call) {
      // A reply may be reported by hand for a context that another process prepared.
      call.placeholders ??= Placeholders.none(redaction)
      return call.replace(call.placeholders.restore(call.reply))
    },
  }
  return asMiddleware(
    'redaction',
    { handle: engine.builtin(), effects, lacksSecret: options.secret === undefined },
    MODEL_HOOKS,
  )
}

const redactionsOf = (plans: readonly Plan[]): Redaction[] =>
  plans
    .flatMap(({ list }) => list)
    .flatMap((item) => ((item[BUILTIN]?.effects ?? {}) as { redaction?: Redaction }).redaction ?? [])

/**
 * Redacts data that leaves outside any model call. A value that it has found once is known in all later data.
 * It cannot wait, so it throws if one of the user's detectors has to.
 */
export function redactorFor(plans: readonly Plan[], principal: string | undefined): <T>(value: T) => T {
  const placeholders = new Placeholders()
  const redactions = redactionsOf(plans)
  const redact = <T>(value: T, redaction: Redaction): T => {
    const { detectors } = redaction
    if (detectors !== undefined) {
      const found = detectors.waits || detectors.find(textsOf(value, rewriteData), { principal, signal: undefined })
      if (found instanceof Promise) found.catch(() => {})
      if (typeof found !== 'string') throw new ConfigurationError('An async detector cannot redact this data')
      placeholders.expect(redaction, found)
    }
    return placeholders.redact(value, rewriteData, redaction, principal)
  }
  return (value) => redactions.reduce(redact, value)
}

/** For data in a vendor's shape, such as a search query. */
export async function redactAlone<T>(
  plan: Plan,
  principal: string | undefined,
  value: T,
  placeholders = new Placeholders(),
): Promise<T> {
  let redacted = value
  for (const redaction of redactionsOf([plan])) {
    const found = await redaction.detectors?.find(textsOf(redacted, rewriteNative), { principal, signal: undefined })
    if (found !== undefined) placeholders.expect(redaction, found)
    redacted = placeholders.redact(redacted, rewriteNative, redaction, principal)
  }
  return redacted
}

/** A text as a request would have it. The conversation can show that something in it is a secret. */
export async function redactBeside(
  plans: Plan[],
  call: { readonly principal: string | undefined; readonly context: MiddlewareContext },
  text: string,
): Promise<[string, Placeholders | undefined]> {
  if (!plans.some(({ order }) => order.redacts)) return [text, undefined]
  const placeholders = new Placeholders()
  const { systemPrompt = '', messages = [] } = call.context
  let texts = [text, systemPrompt, ...messages.map(({ content }) => content)]
  for (const plan of plans) texts = await redactAlone(plan, call.principal, texts, placeholders)
  return [texts[0] as string, placeholders]
}
