import { type BuiltinMiddleware, encodeOptions } from '../../builtins/builtin.js'
import { asToolPolicy } from '../../builtins/tool-policy.js'
import { copy } from '../../data.js'
import { ConfigurationError, messageOf } from '../../errors.js'
import { callNative, native } from '../../native.js'
import {
  aBoolean,
  aFunction,
  aListOf,
  aName,
  aPositiveDuration,
  checkOptions,
  either,
  oneOf,
  required,
} from '../../options.js'
import type { MiddlewareContext } from '../../pipeline/middleware.js'
import { PLANS } from '../../pipeline/routes.js'
import type { ApprovalEffects } from '../../protocol.js'
import { aStore, handleOf, type Store } from '../../stores/store.js'
import { exposureOf } from '../../tool-call/approval/ahead.js'
import { APPROVERS, type Approver } from '../../tool-call/approval/approvers.js'
import { type DecidedRequest, requestOf } from '../../tool-call/approval/requests.js'
import { Review, waitInLine } from '../../tool-call/approval/review.js'
import {
  argumentsOf,
  interruptOf,
  preconditionOf,
  replayOutcome,
  saveArguments,
  saveOrThrow,
  saveOutcome,
} from '../../tool-call/approval/stored-call.js'
import type { GuardedRun } from '../../tool-call/guarded-run.js'
import { register, Watcher } from '../../tool-call/provenance/watchers.js'
import { ToolPausedError } from '../../tool-call/site.js'
import { portableSchema } from '../../tools/schema.js'
import type { MaybePromise, ToolCall } from '../../types.js'
import { type Inbox, inboxOf } from './inbox.js'

export interface ToolApprovalOptions {
  /** The tools that run without asking, by exact name, or a function that returns `true` for the calls that do. */
  approved: readonly string[] | ((toolCall: ToolCall, context: MiddlewareContext) => MaybePromise<boolean>)
  /** Once the model has read an untrusted result, `approved` tools that are not read-only need approval too. */
  afterUntrusted?: boolean
  /** With `afterUntrusted`: marks tools as untrusted by exact name, such as another framework's. */
  untrusted?: readonly string[]
  /** With `afterUntrusted`: takes that mark away from these tools. */
  trusted?: readonly string[]
  /** With `afterUntrusted`: marks these tools as read-only. */
  readOnly?: readonly string[]
  /** With `afterUntrusted`: names the conversation, so that the store remembers what its history no longer shows. */
  conversation?(context: MiddlewareContext): MaybePromise<string | undefined>
  /** Who answers: whoever runs the conversation, with `resume`, or only staff, with `decide`. Default `'caller'`. */
  approver?: 'caller' | 'staff'
  /** For staff: JSON to keep with a request, such as the id of the conversation to run once they have decided. */
  details?(toolCall: ToolCall, context: MiddlewareContext): unknown
  /** Gets each decision once, in the process that records it. A throw becomes a warning, and the decision stands. */
  onDecision?(decision: DecidedRequest): unknown
  /** Lets another process, or another `toolApproval`, resume. Default: this object's own memory. */
  store?: Store
  /** How long a call waits for its answer, and how long its outcome is then kept. Default 86,400,000 (a day). */
  ttlMs?: number
  /** How long after its process was last heard of a running tool counts as cut off. Default 10,000. */
  leaseMs?: number
  /** Default `'tool-approval'`. */
  name?: string
}

export type ToolApproval = BuiltinMiddleware & Inbox

const RULES = {
  approved: required(either(aListOf(aName), aFunction)),
  afterUntrusted: aBoolean,
  untrusted: aListOf(aName),
  trusted: aListOf(aName),
  readOnly: aListOf(aName),
  conversation: aFunction,
  approver: oneOf('caller', 'staff'),
  details: aFunction,
  onDecision: aFunction,
  store: aStore,
  ttlMs: aPositiveDuration,
  leaseMs: aPositiveDuration,
  name: aName,
}

/**
 * Pauses each tool call that is not `approved`, until a person answers. A yes runs the stored call, once.
 *
 * @example
 * const agent = new Agent({ provider, tools, middleware: [toolApproval({ approved: ['read_file'] })] })
 * const paused = await agent.run('Delete the database.')
 * await agent.run(paused.messages, { resume: paused.interrupts.map(({ id }) => ({ id, approved: true })) })
 *
 * @example
 * const approval = toolApproval({ approved: ['find_order'], approver: 'staff', store })
 * for (const { id } of await approval.list()) await approval.decide(id, { approved: true, by: 'maria' })
 */
export function toolApproval(options: ToolApprovalOptions): ToolApproval {
  checkOptions('toolApproval', options, RULES)
  const { approved, onDecision, store, ttlMs = 86_400_000, leaseMs = 10_000, name = 'tool-approval' } = options
  const list = typeof approved === 'function' ? undefined : approved
  const staff = options.approver === 'staff'
  const encoded = encodeOptions({
    name,
    approved: list,
    staff,
    afterUntrusted: marksOf(options),
    onDecision: onDecision !== undefined,
    hasStore: store !== undefined,
    ttlMs,
    leaseMs,
  })
  const engine = callNative(() => new native.NativeApproval(encoded, handleOf(store)))
  const approver: Approver = {
    engine,
    isStaff: staff,
    name,
    store,
    report: onDecision && ((decision) => report(name, onDecision, decision)),
    isApproved: async (toolCall, context) =>
      typeof approved === 'function'
        ? (await approved(copy(toolCall), context)) === true
        : engine.allows(toolCall.name) === true,
  }
  const builtin = { handle: engine.builtin(), effects: effectsOf(approver, ttlMs, options.details) }
  APPROVERS.set(builtin, approver)
  if (options.afterUntrusted) register(builtin, new Watcher(engine, options.conversation))
  return { ...asToolPolicy(name, builtin), ...inboxOf(approver) }
}

function marksOf({
  afterUntrusted,
  untrusted,
  trusted,
  readOnly,
  conversation,
}: ToolApprovalOptions): object | undefined {
  const both = untrusted?.find((name) => trusted?.includes(name))
  if (both !== undefined)
    throw new ConfigurationError(`toolApproval: "${both}" is in both \`untrusted\` and \`trusted\``)
  if (afterUntrusted) return { untrusted, trusted, readOnly }
  const idle = Object.entries({ untrusted, trusted, readOnly, conversation }).find(([, value]) => value !== undefined)
  if (idle === undefined || afterUntrusted === false) return undefined
  throw new ConfigurationError(`toolApproval: \`${idle[0]}\` does nothing without \`afterUntrusted: true\``)
}

async function report(name: string, onDecision: (decision: DecidedRequest) => unknown, decision: DecidedRequest) {
  try {
    await onDecision(decision)
  } catch (error) {
    const warning = { type: 'HooklineWarning', code: 'HOOKLINE_ON_DECISION_FAILED' }
    process.emitWarning(`Middleware "${name}": onDecision threw: ${messageOf(error)}`, warning)
  }
}

function effectsOf(
  approver: Approver,
  ttlMs: number,
  details: ToolApprovalOptions['details'],
): ApprovalEffects<GuardedRun> {
  return {
    arrive: (run) => Review.of(run.chain).arrive(approver, run),
    waitInLine,
    isApproved: ({ chain, tool, args, context }) =>
      approver.isApproved({ id: chain.id, name: tool.name, arguments: args }, context),
    describeExposure: ({ chain, tool }) => exposureOf(chain.site, tool),
    writeRun(run) {
      const { chain, tool } = run
      const review = Review.of(chain)
      const call = review.call ?? chain.whole.site.describeCall?.(chain.id)
      return { ...saveArguments(run), ...review.history(run), call: call && saveOrThrow(tool.name, call) }
    },
    askPrecondition: ({ tool, args, chain }) => preconditionOf(tool, args, chain.info),
    async describeForStaff({ chain, tool, args, context, principal }) {
      return {
        principal: principal?.toWellFormed(),
        details: JSON.stringify(await details?.({ id: chain.id, name: tool.name, arguments: copy(args) }, context)),
        schema: JSON.stringify(await portableSchema(tool.parameters)),
      }
    },
    reportDecision: ({ chain, principal }, request) =>
      approver.report?.(requestOf(request, { toolCallId: chain.id, principal }) as DecidedRequest),
    pause({ chain }, pause, stored) {
      const review = Review.of(chain)
      const expiresAt = Math.min(Date.now() + ttlMs, Number.MAX_SAFE_INTEGER)
      review.waiting ??= { pause, interrupt: interruptOf(chain.id, stored), expiresAt }
      chain.paused ??= new ToolPausedError(review.waiting.interrupt)
    },
    async loadRun(run, stored) {
      run.args = await argumentsOf(run.tool, stored)
      Review.of(run.chain).approvedRuns.set(run, stored.staff)
    },
    saveOutcome(run, thrown, edit) {
      const review = Review.of(run.chain)
      // A bridge's relay does nothing but lead to the next `toolApproval`.
      const hasStarted = run.pausedBy !== undefined && !(PLANS in run.tool)
      if (review.waiting?.interrupt.approver === 'staff' && !hasStarted && !thrown) return undefined
      review.noteEdit(edit)
      return saveOutcome(run, thrown ?? run.pausedBy)
    },
    replay(run, outcome, edit) {
      Review.of(run.chain).noteEdit(edit)
      replayOutcome(run, outcome)
    },
    failCaller({ chain }, error) {
      Review.of(chain).failure ??= { error }
    },
  }
}
