/** Calls one of the user's checks, and reads its verdict. */

import { isPromiseLike, isRecord } from '../../data.js'
import type { Placeholders } from '../../driver/placeholders.js'
import { kindOf } from '../../errors.js'
import type { CheckAnswer, CheckStage } from '../../protocol.js'
import type { MaybePromise } from '../../types.js'
import type { Later } from '../../wire.js'

/** Nothing lets the text pass. */
// biome-ignore lint/suspicious/noConfusingVoidType: a check with no return statement must fit
export type GuardrailVerdict = { block: string } | { replace: string } | undefined | null | void

export interface GuardrailContext {
  readonly stage: 'input' | 'output' | 'toolResult'
  /** For a tool's result: the tool's name, if the conversation has it. */
  readonly tool: string | undefined
  readonly principal: string | undefined
  readonly metadata: Record<string, unknown>
  /** Fires when the verdict is no longer wanted. */
  readonly signal: AbortSignal
}

export type GuardrailCheck = (text: string, context: GuardrailContext) => MaybePromise<GuardrailVerdict>

type Answer = Omit<CheckAnswer, 'id'>

function read(verdict: unknown): Answer {
  if (verdict === undefined || verdict === null) return { kind: 'pass', text: '' }
  const kind = isRecord(verdict) ? (['block', 'replace'] as const).find((key) => key in verdict) : undefined
  if (kind === undefined) {
    return { kind: 'invalid', text: `must return nothing, { block } or { replace }, not ${kindOf(verdict)}` }
  }
  const text = (verdict as Record<string, unknown>)[kind]
  if (typeof text === 'string') return { kind, text: text.toWellFormed() }
  return { kind: 'invalid', text: `must give a string as \`${kind}\`, not ${kindOf(text)}` }
}

export class Checks {
  private readonly checks: Partial<Record<CheckStage, GuardrailCheck>>
  private readonly redacted: boolean | undefined
  /** The checks that have given a promise, and so may send their text to someone. */
  private readonly remote = new Set<CheckStage>()

  constructor(checks: Checks['checks'], redacted: boolean | undefined) {
    this.checks = checks
    this.redacted = redacted
  }

  /** `text` has the placeholders of the list's redaction, and so has a replacement. */
  ask(text: string, context: GuardrailContext, placeholders: Placeholders | undefined): Later<Answer> {
    const isKeptFrom = (): boolean => this.redacted ?? this.remote.has(context.stage)
    const revealed = placeholders === undefined || isKeptFrom() ? text : placeholders.restore({ content: text }).content
    if (revealed === text || this.redacted === undefined) {
      const answer = this.call(text, context)
      if (revealed === text || isKeptFrom()) return answer
    }
    const hide = (answer: Answer): Answer =>
      answer.kind === 'replace' ? { ...answer, text: (placeholders as Placeholders).redactNative(answer.text) } : answer
    const answer = this.call(revealed, context)
    return answer instanceof Promise ? answer.then(hide) : hide(answer)
  }

  private call(text: string, context: GuardrailContext): Later<Answer> {
    const verdict = this.checks[context.stage]?.(text, context)
    if (!isPromiseLike(verdict)) return read(verdict)
    this.remote.add(context.stage)
    return Promise.resolve(verdict).then(read)
  }
}
