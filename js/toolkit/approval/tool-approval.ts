import { outermost } from '../../agent/artifacts.js'
import { asMiddleware, type BuiltinMiddleware, encodeOptions } from '../../builtins/builtin.js'
import { copy } from '../../data.js'
import type { GuardedRun } from '../../driver/guarded-run.js'
import { callNative, native } from '../../native.js'
import { aFunction, aListOf, aName, aPositiveDuration, checkOptions, either, required } from '../../options.js'
import type { MiddlewareContext } from '../../pipeline/middleware.js'
import { RESTRAINS } from '../../pipeline/plan.js'
import type { ApprovalEffects } from '../../protocol.js'
import { aStore, handleOf, type Store } from '../../stores/store.js'
import { ToolPausedError } from '../../tools/chain.js'
import type { MaybePromise, ToolCall } from '../../types.js'
import { GATES, type Gate } from './cases.js'
import { type ApprovalSite, Passage, waitInLine } from './passage.js'
import {
  type Approval,
  interruptOf,
  loadCall,
  replayOutcome,
  saveArguments,
  saveOrThrow,
  saveOutcome,
} from './stored-call.js'

export interface ToolApprovalOptions {
  /** The tools that run without asking, by exact name, or a function that returns `true` for the calls that do. */
  approved: readonly string[] | ((toolCall: ToolCall, context: MiddlewareContext) => MaybePromise<boolean>)
  /** Lets another process, or another `toolApproval`, resume. Default: this object's own memory. */
  store?: Store
  /** How long a call waits for its answer, and how long its outcome is then kept. Default 86,400,000 (a day). */
  ttlMs?: number
  /** How long after its process was last heard of a running tool counts as cut off. Default 10,000. */
  leaseMs?: number
  /** Default `'tool-approval'`. */
  name?: string
}

const RULES = {
  approved: required(either(aListOf(aName), aFunction)),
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
 */
export function toolApproval(options: ToolApprovalOptions): BuiltinMiddleware {
  checkOptions('toolApproval', options, RULES)
  const { approved, store, ttlMs = 86_400_000, leaseMs = 10_000, name = 'tool-approval' } = options
  const list = typeof approved === 'function' ? undefined : approved
  const encoded = encodeOptions({ name, approved: list, ttlMs, leaseMs })
  const ledger = callNative(() => new native.NativeApproval(encoded, handleOf(store)))
  const gate: Gate = {
    ledger,
    hasStore: store !== undefined,
    isApproved: async (toolCall, context) =>
      typeof approved === 'function'
        ? (await approved(copy(toolCall), context)) === true
        : ledger.allows(toolCall.name) === true,
  }
  const builtin = { handle: ledger.builtin(), effects: effectsOf(gate, ttlMs) }
  GATES.set(builtin, gate)
  return Object.assign(asMiddleware(name, builtin, []), { [RESTRAINS]: true })
}

/** What src/toolkit/approval/gate.rs asks of the host. */
function effectsOf(gate: Gate, ttlMs: number): ApprovalEffects<GuardedRun> {
  return {
    arrive(run) {
      const passage = Passage.of(run.chain)
      const arrival = passage.arrive(gate, run)
      return passage.resumed ? waitInLine(run).then(() => arrival) : arrival
    },
    isApproved: ({ chain, tool, args, context }) =>
      gate.isApproved({ id: chain.id, name: tool.name, arguments: args }, context),
    describeRun(run) {
      const { site, id } = outermost(run.chain)
      const origin = Passage.of(run.chain).origin ?? (site as ApprovalSite).originOf?.(id)
      return { ...saveArguments(run), origin: origin && saveOrThrow(run.tool.name, origin) }
    },
    pause({ chain }, approval: Approval) {
      const interrupt = interruptOf(chain.id, approval)
      const passage = Passage.of(chain)
      passage.waiting ??= { interrupt, expiresAt: Math.min(Date.now() + ttlMs, Number.MAX_SAFE_INTEGER) }
      chain.paused ??= new ToolPausedError(passage.waiting.interrupt)
    },
    async loadRun(run, approval: Approval) {
      await loadCall(run, approval)
      Passage.of(run.chain).cleared.push(run)
    },
    saveOutcome(run, thrown, edit) {
      Passage.of(run.chain).noteEdit(edit ?? null)
      return saveOutcome(run, thrown)
    },
    replay(run, { edit, state }: Approval & { state: { outcome: string } }) {
      Passage.of(run.chain).noteEdit(edit)
      run.value = replayOutcome(run, state.outcome)
    },
    fail({ chain }, error) {
      Passage.of(chain).failure ??= { error }
    },
  }
}
