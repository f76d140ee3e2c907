/**
 * A vendor refuses a whole request for one item in it, and a history or a list of tools brings that item back in every
 * later request. So a refusal that names such an item is answered by sending the request again without it.
 */

import { Data, type Resend } from '../../adapter/index.js'
import type { Fields } from './protocol.js'

/** What goes to the SDK's `create`. */
export interface Outgoing {
  body: Fields
  options: Fields
}

export interface Remedy {
  /** What was done, for the warning. */
  notice: string
  /** Names what the server's `reason` blames. `isRepeat` says that this remedy has been tried in this call. */
  blame(reason: string, body: Fields, isRepeat: boolean): string[]
  mend(outgoing: Outgoing, blamed: ReadonlySet<string>, clientHeaders: unknown): Outgoing
}

/** A remedy for a rule of the server, which then holds for all of every request. */
export function standingRemedy(refusal: RegExp, notice: string, mend: (body: Fields) => Fields): Remedy {
  return {
    notice,
    blame: (reason) => (refusal.test(reason) ? ['all'] : []),
    mend: ({ body, options }) => ({ body: { ...body, ...mend(body) }, options }),
  }
}

const MAX_RESENDS = 4
const MAX_REMEMBERED = 1024
const MAX_REASON = 2000
/** What a server could not fetch or take may work later. */
const REMEMBER_MS = 60 * 60 * 1000

/** A refusal costs nothing and has done nothing. llama.cpp gives some with status 500. */
function reasonOf(error: unknown): string | undefined {
  if (!Data.isRecord(error) || ![400, 415, 422, 500].includes(error.status as number)) return undefined
  return `${Data.messageOf(error).slice(0, MAX_REASON)} ${error.code ?? ''} ${error.param ?? ''}`
}

interface Finding {
  model: unknown
  remedy: Remedy
  item: string
  until: number
}

/** What one call has found out so far. */
interface Progress {
  refusals: Refusals
  model: unknown
  found: Finding[]
  warnings: string[]
}

/** What one server has refused. An item is remembered only once a request has been accepted without it. */
export class Refusals {
  private findings: Finding[] = []
  private readonly clientHeaders: unknown

  constructor(clientHeaders: unknown) {
    this.clientHeaders = clientHeaders
  }

  /** With `resend`, it makes one request, and leaves it to the engine to call again. */
  async send<T>(
    remedies: readonly Remedy[],
    given: Outgoing,
    post: (outgoing: Outgoing) => Promise<T>,
    resend: Resend | undefined,
  ): Promise<T> {
    const { model } = given.body
    if (this.findings.length > 0) this.findings = this.findings.filter(({ until }) => until > Date.now())
    const known = this.findings.filter((finding) => finding.model === model && remedies.includes(finding.remedy))
    const earlier = resend?.findings as Progress | undefined
    const progress: Progress =
      earlier?.refusals === this && earlier.model === model
        ? earlier
        : { refusals: this, model, found: [], warnings: [] }
    const { found, warnings } = progress
    if (resend !== undefined) Object.assign(resend, { isWanted: false, findings: undefined })
    for (;;) {
      const findings = [...known, ...found]
      const outgoing = findings.length === 0 ? given : this.mend(remedies, given, findings)
      try {
        const result = await post(outgoing)
        if (found.length > 0) this.findings = [...this.findings, ...found].slice(-MAX_REMEMBERED)
        for (const text of warnings)
          process.emitWarning(text, { type: 'HooklineWarning', code: 'HOOKLINE_REQUEST_MENDED' })
        return result
      } catch (error) {
        const reason = warnings.length < MAX_RESENDS ? reasonOf(error) : undefined
        if (reason === undefined) throw error
        const [remedy, items] = diagnose(remedies, reason, outgoing.body, known, found) ?? []
        if (remedy === undefined || items === undefined) throw error
        for (const item of items) found.push({ model, remedy, item, until: Date.now() + REMEMBER_MS })
        if (Data.equals(this.mend(remedies, given, [...known, ...found]), outgoing)) throw error
        warnings.push(`Model "${model}" refused a request, so ${remedy.notice}. It said: ${reason.trim()}`)
        if (resend === undefined) continue
        Object.assign(resend, { isWanted: true, findings: progress })
        throw error
      }
    }
  }

  private mend(remedies: readonly Remedy[], given: Outgoing, findings: Finding[]): Outgoing {
    return remedies.reduce((outgoing, remedy) => {
      const blamed = itemsOf(remedy, findings)
      return blamed.size > 0 ? remedy.mend(outgoing, blamed, this.clientHeaders) : outgoing
    }, given)
  }
}

/** The first remedy that blames something new. A reason may quote words that fit a later one, such as a tool's name. */
function diagnose(
  remedies: readonly Remedy[],
  reason: string,
  body: Fields,
  known: Finding[],
  found: Finding[],
): [Remedy, string[]] | undefined {
  for (const remedy of remedies) {
    const blamed = itemsOf(remedy, [...known, ...found])
    const items = remedy.blame(reason, body, itemsOf(remedy, found).size > 0).filter((item) => !blamed.has(item))
    if (items.length > 0) return [remedy, items]
  }
  return undefined
}

const itemsOf = (remedy: Remedy, findings: Finding[]): Set<string> =>
  new Set(findings.flatMap((finding) => (finding.remedy === remedy ? finding.item : [])))
