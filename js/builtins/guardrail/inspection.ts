/** Drives one of the engine's inspections: it holds the texts and calls the checks. See src/policies/guardrail/. */

import { describeError } from '../../driver/describe-error.js'
import type { Placeholders } from '../../driver/placeholders.js'
import { executor, Task } from '../../driver/task.js'
import { fromRefusal, type GuardrailError } from '../../errors.js'
import { native } from '../../native.js'
import type { Plan } from '../../pipeline/plan.js'
import type { Brief, CheckAnswer, CheckStage, Errand, InspectionEffects, Streamed, Subject } from '../../protocol.js'
import type { Valve } from '../../stream/valve.js'
import type { Later } from '../../wire.js'
import type { Checks, GuardrailContext } from './check.js'

/** The call that texts belong to. */
export interface Source {
  readonly plan: Plan
  readonly principal: string | undefined
  readonly metadata: Record<string, unknown> | undefined
  readonly placeholders: Placeholders | undefined
  /** Set if the text could not be redacted. No check may then see it, so each counts as failed. */
  readonly unredacted?: { error: unknown }
}

/** A block after which the call goes on. Any other fails the inspection. */
export interface Withheld {
  error: GuardrailError
  /** What the model reads instead. */
  standIn: string
}

/** By subject, each replacement and each text that is withheld. */
export type Findings = Map<number, string | Withheld>

export const subjectOf = (stage: CheckStage, text: string, facts?: Partial<Subject>): Subject => ({
  stage,
  text,
  isNew: true,
  isError: false,
  isSuperseded: false,
  ...facts,
})

export class Inspection extends Task<Findings> implements InspectionEffects {
  private readonly source: Source
  private readonly errand: Errand
  private readonly subjects: readonly Subject[]
  private readonly valve: Valve | undefined
  private taken = 0
  private readonly findings: Findings = new Map()
  private block: GuardrailError | undefined
  private readonly answers: CheckAnswer[] = []
  private waiter: ((answer: CheckAnswer) => void) | undefined
  private unanswered = 0
  private readonly causes = new Map<number, unknown>()
  private controller: AbortController | undefined
  private ending: { reason: unknown } | undefined

  /** Only the errand `stream` has a `valve`. */
  constructor(source: Source, errand: Errand, subjects: readonly Subject[], valve?: Valve) {
    super(true)
    this.source = source
    this.errand = errand
    this.subjects = subjects
    this.valve = valve
  }

  async inspect(): Promise<Findings> {
    const findings = await this.run(undefined)
    if (this.block !== undefined) throw this.block
    return findings
  }

  describeInspection(): Brief {
    return { errand: this.errand, principal: this.source.principal }
  }

  takeSubject(): Subject | undefined {
    return this.subjects[this.taken++]
  }

  takeStreamed(atLeast: number): Later<Streamed> {
    return (this.valve as Valve).take(atLeast)
  }

  releaseText(kept: number, dropped: number, replacement: string, keptAfter: number): void {
    this.valve?.release(kept, dropped, replacement, keptAfter)
  }

  startCheck(id: number, at: number, subject: number, stage: CheckStage, text: string): CheckAnswer | undefined {
    const { plan, principal, metadata = {}, placeholders } = this.source
    const { checks } = plan.builtinAt(at).effects as { checks: Checks }
    const signal = (): AbortSignal => this.signal()
    const context: GuardrailContext = {
      stage,
      tool: this.subjects[subject]?.tool,
      principal,
      metadata,
      get signal() {
        return signal()
      },
    }
    const threw = (error: unknown): CheckAnswer => {
      this.causes.set(id, error)
      return { id, kind: 'threw', text: describeError(error) }
    }
    if (this.source.unredacted) return threw(this.source.unredacted.error)
    try {
      const answer = checks.ask(text, context, placeholders)
      if (!(answer instanceof Promise)) return { id, ...answer }
      this.unanswered++
      answer.then(
        (settled) => this.hear({ id, ...settled }),
        (error: unknown) => this.hear(threw(error)),
      )
      return undefined
    } catch (error) {
      return threw(error)
    }
  }

  awaitAnswer(): Later<CheckAnswer> {
    this.waiter = undefined
    return (
      this.answers.shift() ??
      new Promise((resolve) => {
        this.waiter = resolve
      })
    )
  }

  replaceSubject(subject: number, text: string): void {
    this.findings.set(subject, text)
  }

  blockSubject(subject: number, refusal: string, cause: number | undefined, standIn: string | undefined): void {
    const error = fromRefusal(refusal) as GuardrailError
    if (cause !== undefined) Object.defineProperty(error, 'cause', { value: this.causes.get(cause), writable: true })
    if (standIn === undefined) this.block = error
    else this.findings.set(subject, { error, standIn })
  }

  protected start(slot: number, now: number): number {
    return native.startJob(executor, slot, now, native.inspection(this.source.plan.handle))
  }

  protected result(): Findings {
    return this.findings
  }

  protected override ended(): void {
    if (this.unanswered === 0) return
    this.ending = { reason: new DOMException('The verdict is no longer wanted', 'AbortError') }
    this.controller?.abort(this.ending.reason)
  }

  private hear(answer: CheckAnswer): void {
    const { waiter } = this
    this.unanswered--
    this.waiter = undefined
    if (waiter === undefined) this.answers.push(answer)
    else waiter(answer)
  }

  private signal(): AbortSignal {
    this.controller ??= new AbortController()
    if (this.ending !== undefined) this.controller.abort(this.ending.reason)
    return this.controller.signal
  }
}
