/** Takes credentials, and whatever the call's redaction hides, out of all text on its way into a span. */

import { type Message, native, type Plan, redactorFor } from '../../internal.js'

/** The key goes along, because a password is known only by its field's name. */
function scrubbed(key: string, value: unknown): unknown {
  if (typeof value !== 'string') return value
  const label = `${native.scrub(key)}: `
  return native.scrub(label + value).slice(label.length)
}

const widened = (_key: string, value: unknown): unknown => (typeof value === 'bigint' ? String(value) : value)

/** What cannot be written or redacted is left out of the span, and never fails the call. */
export class Recorder {
  private readonly plans: Plan[]
  private readonly principal: string | undefined
  private readonly conversation: () => readonly Message[] | undefined
  private redactor: (<T>(value: T) => T) | undefined

  /** A secret that the `conversation` gives away by its context is then known wherever it appears. */
  constructor(plans: Plan[], principal: string | undefined, conversation: () => readonly Message[] | undefined) {
    this.plans = plans.filter(({ order }) => order.redacts)
    this.principal = principal
    this.conversation = conversation
  }

  json(value: unknown): string | undefined {
    try {
      const text = JSON.stringify(value, widened)
      return text && JSON.stringify(this.redact(JSON.parse(text)), scrubbed)
    } catch {
      return undefined
    }
  }

  text(text: string): string | undefined {
    try {
      return native.scrub(this.redact(text))
    } catch {
      return undefined
    }
  }

  private redact<T>(value: T): T {
    if (this.plans.length === 0) return value
    if (this.redactor === undefined) {
      const redactor = redactorFor(this.plans, this.principal)
      redactor(
        this.conversation()?.map(({ content, toolCalls }) => [content, toolCalls?.map((call) => call.arguments)]),
      )
      this.redactor = redactor
    }
    return this.redactor(value)
  }
}
