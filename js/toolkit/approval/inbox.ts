/** The staff's side of approval. See src/toolkit/approval/inbox.rs. */

import type { NativeApproval } from '../../binding.js'
import { runJob } from '../../driver/job.js'
import { ConfigurationError } from '../../errors.js'
import { callNative, type Handle } from '../../native.js'
import { aBoolean, aName, anObject, aString, checkOptions, checkValue, oneOf, required, rule } from '../../options.js'
import type { InboxQuery, Ruling, StoredRequest, Verdict } from '../../protocol.js'
import type { Approver } from '../../tool-call/approval/approvers.js'
import { type ApprovalRequest, type DecidedRequest, requestOf } from '../../tool-call/approval/requests.js'
import { editOf, saveOrThrow, validated } from '../../tool-call/approval/stored-call.js'
import type { Tool } from '../../tools/tool.js'

export interface InboxOptions {
  /** Default: everyone's. */
  principal?: string
  /** Default `'pending'`. Pending requests come oldest first, and decided ones newest first. */
  status?: ApprovalRequest['status']
  /** Default 100, and at most 1,000. A shorter page is the last. */
  limit?: number
  /** The `cursor` of the last request of the page before. */
  after?: string
}

export interface StaffDecision {
  approved: boolean
  /** Who decides. Take it from your own sign-in: hookline only records it. */
  by: string
  /** The model is told the reason for a denial. */
  reason?: string
  /** Runs the call with these in place of the model's. */
  arguments?: Record<string, unknown>
}

/** They reject unless `approver` is `'staff'`. */
export interface Inbox {
  /** One page of the requests on the store, whichever process made them. */
  list(options?: InboxOptions): Promise<(ApprovalRequest & { cursor: string })[]>
  /** The request with an interrupt's id, unless it has expired. */
  get(id: string): Promise<ApprovalRequest | undefined>
  /** Records the decision. The tool runs when its conversation is next run. */
  decide(id: string, decision: StaffDecision): Promise<DecidedRequest>
}

const MAX_LIMIT = 1000

const LIST_RULES = {
  principal: aName,
  status: oneOf('pending', 'approved', 'denied'),
  limit: rule(
    `a whole number from 1 to ${MAX_LIMIT}`,
    (limit) => Number.isInteger(limit) && (limit as number) >= 1 && (limit as number) <= MAX_LIMIT,
  ),
  after: rule('the `cursor` of a request', (after) => typeof after === 'string' && /^\d{1,19}$/.test(after)),
}

const DECISION_RULES = { approved: required(aBoolean), by: required(aName), reason: aString, arguments: anObject }

export function inboxOf(approver: Approver): Inbox {
  async function ask<T>(method: string, job: (engine: NativeApproval) => Handle<'job'>): Promise<T> {
    if (!approver.isStaff) {
      throw new ConfigurationError(
        `toolApproval: \`${method}\` needs \`approver: 'staff'\`. Without it, the caller answers with \`resume\``,
      )
    }
    return JSON.parse(await runJob(callNative(() => job(approver.engine)))) as T
  }
  function find(method: string, id: string): Promise<StoredRequest | null> {
    checkValue(`toolApproval.${method}`, 'id', id, required(aName))
    return ask(method, (engine) => engine.request(id))
  }
  return {
    async list(options = {}) {
      checkOptions('toolApproval.list', options, LIST_RULES)
      const { principal, status = 'pending', limit = 100, after } = options
      const query: InboxQuery = { status, limit, after }
      const page = await ask<StoredRequest[]>('list', (engine) => engine.list(principal, JSON.stringify(query)))
      return page.map((stored) => ({ ...requestOf(stored), cursor: stored.cursor as string }))
    },
    async get(id) {
      const stored = await find('get', id)
      return stored === null ? undefined : requestOf(stored)
    },
    async decide(id, decision) {
      checkValue('toolApproval.decide', 'id', id, required(aName))
      checkOptions('toolApproval.decide', decision, DECISION_RULES)
      const { approved, by, reason, arguments: edited } = decision
      const stored = approved && edited !== undefined ? await find('decide', id) : null
      const verdict: Verdict = {
        id: id.toWellFormed(),
        approved,
        by: by.toWellFormed(),
        reason: reason?.toWellFormed(),
        edit: stored === null ? undefined : await checkedEdit(stored, edited),
        rechecked: false,
      }
      const { request, isNew } = await ask<Ruling>('decide', (engine) => engine.rule(JSON.stringify(verdict)))
      if (isNew) await approver.report?.(requestOf(request) as DecidedRequest)
      return requestOf(request) as DecidedRequest
    },
  }
}

/** The process that decides need not have the tool, so the request holds its schema. */
async function checkedEdit({ run, schema }: StoredRequest, edited: StaffDecision['arguments']) {
  const edit = editOf(run, edited)
  if (edit === undefined) return undefined
  if (schema !== undefined) await validated({ name: run.tool, parameters: JSON.parse(schema) } as Tool, edit)
  return saveOrThrow(run.tool, edit)
}
