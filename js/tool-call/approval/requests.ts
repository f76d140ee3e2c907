/** An approval as the inbox and `onDecision` show it. */

import { load } from '../../data.js'
import type { StoredRequest } from '../../protocol.js'
import type { Interrupt } from '../site.js'
import type { PausedCall } from './review.js'
import { interruptOf } from './stored-call.js'

/** Plain JSON. Times are milliseconds since the Unix epoch. */
export interface ApprovalRequest extends Interrupt {
  status: 'pending' | 'approved' | 'denied'
  principal?: string
  /** What the option `details` gave. */
  details?: unknown
  /** With staff: when they were asked, and when the request, or else their decision, lapses. */
  askedAt?: number
  expiresAt?: number
  approved?: boolean
  by?: string
  decidedAt?: number
  reason?: string
  /** What the approver put in place of `toolCall.arguments`. */
  arguments?: Record<string, unknown>
  /** After the staff's yes: whether the conversation has come back for it. */
  resumed?: boolean
}

export type DecidedRequest = ApprovalRequest & { status: 'approved' | 'denied'; approved: boolean; decidedAt: number }

/** `known` is what a caller knows of its own call, which is then not read from the store. */
export function requestOf(
  stored: StoredRequest,
  known: { toolCallId?: string | undefined; principal?: string | undefined } = {},
): ApprovalRequest {
  const { run, call, status, details, askedAt, expiresAt, by, decidedAt, reason } = stored
  const toolCallId = known.toolCallId ?? (call === undefined ? '' : (load(call) as PausedCall).toolCall.id)
  const request = {
    ...interruptOf(toolCallId, run),
    status,
    principal: known.principal ?? stored.principal,
    details: details && JSON.parse(details),
    askedAt,
    expiresAt,
    approved: status === 'pending' ? undefined : status === 'approved',
    by,
    decidedAt,
    reason,
    arguments: run.edit && load(run.edit),
    resumed: run.staff && status === 'approved' ? stored.hasStarted : undefined,
  }
  return JSON.parse(JSON.stringify(request)) as ApprovalRequest
}
