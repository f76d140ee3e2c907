/** Redaction for what an integration sends in a framework's or a vendor's own shape. */

import type { Plan } from '../pipeline/plan.js'
import type { CompletionRequest } from '../types.js'

/** On a request that was redacted: does the same to more of that call's data. It survives a spread. */
export const REDACT: unique symbol = Symbol.for('hookline.redact')

export type RedactedRequest = CompletionRequest & { [REDACT]?: <T>(value: T) => T }

export const redacts = (plan: Plan): boolean => plan.order.redacts

/**
 * Redacts what was written from `request`, which may hold text that hooks never see. Arrays and object literals are
 * rewritten, and whatever has nothing to hide is given back as the same object.
 */
export function redactNative<T>(request: RedactedRequest, native: T): T {
  return request[REDACT]?.(native) ?? native
}
