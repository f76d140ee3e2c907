/** Takes a run up where its checkpoint left it. */

import { native } from '../native.js'
import type { CompletionResponse, ToolCall } from '../types.js'
import { Checkpoint, type CheckpointOptions, type SavedRun } from './checkpoint.js'
import { delegatedIn } from './delegated-mark.js'
import { markOf } from './paused.js'
import { offerFor } from './resume.js'
import type { Run } from './run.js'
import { Turn } from './turn.js'

const replyWith = (toolCalls: ToolCall[], content = ''): CompletionResponse =>
  toolCalls.length > 0
    ? { id: '', content, toolCalls, finishReason: 'tool_calls' }
    : { id: '', content, finishReason: 'stop' }

/** Finishes a turn that was cut off. It gives the last reply if the run has its answer, or that turn has paused. */
export async function restore(run: Run, options: CheckpointOptions): Promise<CompletionResponse | undefined> {
  const { messages } = run
  run.checkpoint = new Checkpoint(options, await principalOf(run))
  const saved = await run.checkpoint.claim(run.unpaired ?? messages, run.options.signal)
  if (saved === undefined) return undefined
  adopt(run, saved)
  const { answer, turn: cut } = saved.state
  const { content = '', toolCalls = [] } = messages.at(-1) ?? {}
  if (answer !== undefined) {
    await run.takeOutput({ ...answer, content }, false)
    return { ...answer, content }
  }
  if (cut === undefined) return undefined
  const reply = replyWith(toolCalls, content)
  const turn = new Turn(run, await offerFor(run, { at: cut.at, reply, open: toolCalls }), cut.at)
  await run.runTurn(turn, cut.at, reply.id, saved)
  await run.saveStep(turn)
  if (turn.failure !== undefined) throw turn.failure.error
  return run.isPaused ? reply : undefined
}

/** A hook may be the one who names it. */
async function principalOf(run: Run): Promise<string | undefined> {
  const { options, setup, messages } = run
  const hasHooks = setup.plan.beforeRequest.length + setup.plan.wrapRequest.length > 0
  if (options.principal !== undefined || !hasHooks) return options.principal
  return (await offerFor(run, { at: messages.length, reply: replyWith([]), open: [] })).asker
}

function adopt(run: Run, { messages, artifacts, state }: SavedRun): void {
  run.steps = state.steps
  run.counts = state.counts
  run.isResumed = true
  run.usageBeforePause = state.usage
  run.resumedPauses = state.resumed
  for (const artifact of artifacts) run.artifacts.push(artifact)

  const latest = messages.findLast(({ toolCalls }) => toolCalls?.length)
  const own = (latest && markOf(latest)?.waiting.map((call) => call.case)) ?? []
  const waiting = [...own, ...[...delegatedIn(messages).values()].flatMap(({ pauses }) => pauses)]
  const actedOn = new Set(state.resumed?.filter((pause) => !waiting.includes(pause)))
  run.decisions = run.decisions.filter(({ id }) => !actedOn.has(native.pauseOf(id)))

  run.unpaired = undefined
  const history = state.turn ? messages.slice(0, state.turn.at + 1) : run.pair(messages)
  run.messages.length = 0
  for (const message of history) run.messages.push(message)
}
