/** Finds what the ledgers hold about a paused call. See src/toolkit/approval/case.rs. */

import type { NativeApproval } from '../../binding.js'
import { load } from '../../data.js'
import { runJob } from '../../driver/job.js'
import { HooklineError } from '../../errors.js'
import { BUILTIN } from '../../pipeline/brand.js'
import { PLAN } from '../../pipeline/draft.js'
import type { MiddlewareContext } from '../../pipeline/middleware.js'
import type { Builtin, Plan } from '../../pipeline/plan.js'
import type { Tool } from '../../tools/tool.js'
import type { CallOptions, ToolCall } from '../../types.js'
import type { Origin } from './passage.js'
import type { Approval } from './stored-call.js'

/** One `toolApproval`. */
export interface Gate {
  ledger: NativeApproval
  hasStore: boolean
  isApproved(toolCall: ToolCall, context: MiddlewareContext): Promise<boolean>
}

export interface Case {
  name: string
  origin: Origin | undefined
  /** From all of the ledgers that have a part in it. */
  approvals: (Approval & { gate: Gate })[]
}

export const GATES = new WeakMap<Builtin, Gate>()

const CASE_NAME_LENGTH = 32

/** An id is the name of its case, which is no secret, and then the secret. */
export const caseNameIn = (id: string): string => id.slice(0, CASE_NAME_LENGTH)

/** The gates of a plan, and those of the bridges that `tools` lead into. */
export function gatesOf(plan: Plan, tools: readonly (Tool & { [PLAN]?: Plan | readonly Plan[] })[]): Gate[] {
  const plans = new Set([plan, ...tools.flatMap((tool) => tool[PLAN] ?? [])])
  const gates = [...plans].flatMap(({ list }) => list.flatMap((item) => GATES.get(item[BUILTIN] as Builtin) ?? []))
  return [...new Set(gates)]
}

export async function findCase(gates: Gate[], name: string, caller: CallOptions): Promise<Case | undefined> {
  let found: Case | undefined
  for (const gate of gates) {
    const text = await runJob(gate.ledger.find(caller.principal, name), caller.signal)
    const stored = JSON.parse(text) as { origin: string | null; approvals: Approval[] } | null
    if (stored === null) continue
    found ??= { name, origin: stored.origin === null ? undefined : (load(stored.origin) as Origin), approvals: [] }
    found.approvals.push(...stored.approvals.map((approval) => ({ ...approval, gate })))
  }
  return found
}

export function notFound(gates: Gate[]): HooklineError {
  let message = 'There is no such approval: it has expired, belongs to another principal, or was never asked for'
  if (gates.length === 0)
    message = 'A call is waiting for approval, but there is no toolApproval in the middleware here'
  else if (gates.some(({ hasStore }) => !hasStore)) {
    message +=
      '. Without a `store`, only the toolApproval() that paused a call knows of it. To resume with another, or in ' +
      'another process, give them the same `store`: sqliteStore(path) or redisStore(url)'
  }
  return new HooklineError('APPROVAL_NOT_FOUND', message)
}
