/**
 * Keeps a call from overtaking an earlier one of its turn and `sequence` that waits for approval. A framework's loop can
 * put a call off only by asking about it, so one that needs no answer is sent back to the model.
 */

import type { Plan } from '../pipeline/plan.js'
import { approversOf } from '../tool-call/approval/approvers.js'
import type { OutsideCall, Resuming, ToolCallEnd } from '../tool-call/approval/outside-loop.js'
import type { ToolCall } from '../types.js'
import type { ToolRequest } from './tools.js'

interface Entry {
  toolCall: ToolCall
  sequence: string
  position: number | undefined
  /** Whether the framework has only asked about the call, and may come back to run it. */
  isAhead: boolean
  waits: Promise<boolean>
  isRejected: ToolRequest['isRejected']
}

export interface Place {
  /** The first of the earlier calls that waits for approval. It is known once each has paused, ended or been resumed. */
  blocker(): Promise<ToolCall | undefined>
  /** Only the first time counts. */
  leave(waits: boolean): void
}

const TURNS = new WeakMap<object, Entry[]>()

/** Calls are in the order in which they take their places, unless they have a `position`. */
export function takePlace(plan: Plan, request: ToolRequest, isAhead: boolean): Place | undefined {
  const { toolCall, turn } = request
  const tool = plan.tools.find(({ name }) => name === toolCall.name)
  const sequence = tool?.sequence
  if (turn === undefined || sequence === undefined || approversOf(plan, [tool]).length === 0) return undefined
  const { position, isRejected } = request
  const entries = TURNS.get(turn) ?? []
  TURNS.set(turn, entries)
  let leave: Place['leave'] = () => {}
  const waits = new Promise<boolean>((resolve) => {
    leave = resolve
  })
  // Ids may repeat within a turn.
  const isBack = (each: Entry): boolean => each.isAhead || (position !== undefined && each.position === position)
  const back = entries.findIndex((each) => each.toolCall.id === toolCall.id && isBack(each))
  const at = back < 0 ? entries.length : back
  entries[at] = { toolCall, sequence, position, isAhead, waits, isRejected }
  const isEarlier = (each: Entry, index: number): boolean =>
    position === undefined || each.position === undefined ? index < at : each.position < position
  const earlier = (): Entry[] => entries.filter((each, index) => each.sequence === sequence && isEarlier(each, index))
  const known = earlier()
  return {
    async blocker() {
      // To wait for a call that has come since is safe only if positions order them all.
      const ahead = entries.every((each) => each.position !== undefined) ? earlier() : known
      for (const each of ahead) if ((await each.waits) && !each.isRejected?.()) return each.toolCall
      return undefined
    },
    leave,
  }
}

/** Waits for the call's turn. If the call would overtake a paused one, it gives the end that the call has instead. */
export async function holdBack(
  call: OutsideCall,
  place: Place,
  { answer, pause = answer?.id }: Resuming = {},
): Promise<ToolCallEnd | undefined> {
  const runs = pause === undefined ? undefined : (await call.find(pause))?.runs
  const pending = runs?.find(({ status }) => status === 'pending')
  if (pending !== undefined && (answer === undefined || pending.staff)) return undefined
  const wouldRun = pending ? answer?.approved : (runs?.some(({ status }) => status === 'approved') ?? true)
  const blocker = await place.blocker()
  if (blocker === undefined || !wouldRun) {
    // Resumed calls check their preconditions together, and then keep their order themselves.
    if (runs !== undefined) place.leave(false)
    return undefined
  }
  const { id, name } = call.toolCall
  const asked = runs === undefined && answer === undefined ? await call.ask(pause) : undefined
  const error = `The call to "${name}" did not run, because the earlier call to "${blocker.name}" was waiting for approval. Make it again if you still need it`
  return asked ?? { toolResult: { toolCallId: id, result: undefined, error } }
}
