import { isRecord } from '../data.js'
import type { RequestCall } from '../driver/request-call.js'
import { Vault } from '../driver/vault.js'
import { callNative, native } from '../native.js'
import { aBoolean, aListOf, aName, checkOptions, oneOf, rule } from '../options.js'
import type { RedactionEffects } from '../protocol.js'
import { asMiddleware, encodeOptions, MODEL_HOOKS, type ModelBuiltin } from './builtin.js'
import { toLinearPattern } from './redaction-pattern.js'

const KINDS = ['apiKey', 'privateKey', 'email', 'phone', 'card', 'iban'] as const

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
 * Replaces keys, emails, phone and card numbers and IBANs with placeholders before the provider sees them.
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
  const redaction = callNative(() => new native.NativeRedaction(encodeOptions({ ...options, patterns })))
  const scan = redaction.scan.bind(redaction)
  const effects: RedactionEffects<RequestCall<unknown>> = {
    redact(call, restore) {
      const vault = call.vault ?? new Vault()
      call.redact((messages) => vault.redact(messages, scan, call.principal ?? '', restore))
      call.vault = vault
    },
    restore: (call) => call.replace(call.vault?.restore(call.reply) ?? call.reply),
  }
  return asMiddleware('redaction', { handle: redaction.builtin(), effects }, MODEL_HOOKS)
}
