/** Lets a provider have the engine call it again with a request that it has mended, so that limits count that one too. */

import type { AttemptOptions } from '../types.js'

/** Shared by the attempts of one call. */
export interface Resend {
  /** Set by the provider before it throws the refusal. */
  isWanted: boolean
  /** What the provider has found out, for its next attempt. */
  findings: unknown
}

/** On the options of an attempt, if its list has a limit or a budget. */
export const RESEND: unique symbol = Symbol.for('hookline.resend')

export type ResendOptions = AttemptOptions & { [RESEND]?: Resend }

export const resendOf = (options: ResendOptions): Resend | undefined => options[RESEND]
