/** Carries on the turn at which an earlier run paused. The model is not asked again. */

import { ModelCall } from '../driver/model-call.js'
import { HooklineError } from '../errors.js'
import { native } from '../native.js'
import type { Middleware, MiddlewareContext } from '../pipeline/middleware.js'
import { Plan } from '../pipeline/plan.js'
import { approversOf, type FoundPause, Ledgers } from '../tool-call/approval/approvers.js'
import { decide } from '../tool-call/approval/decisions.js'
import { Review, type Waiting } from '../tool-call/approval/review.js'
import { digestOf } from '../tool-call/approval/stored-call.js'
import type { Tool } from '../tools/tool.js'
import type { CompletionResponse, Message, ToolCall } from '../types.js'
import { type Mark, markOf, markPaused } from './paused.js'
import type { Run } from './run.js'
import { type Offer, Turn } from './turn.js'

const EXPIRED = 'This call waited for approval, and the request has expired. It has not been run now'

interface PausedTurn {
  /** The place of its assistant message. */
  at: number
  reply: CompletionResponse
  mark: Mark | undefined
  /** The calls that have no result. */
  open: ToolCall[]
}

/** `given` is the run's input. It gives nothing if there is nothing to resume. */
export async function resume(
  run: Run,
  given: Message[],
): Promise<{ turn: Turn; reply: CompletionResponse; at: number } | undefined> {
  const { decisions } = run
  const paused = pausedTurn(run.messages, new Set(given))
  if (decisions.length === 0 && paused?.mark === undefined) return undefined
  if (paused === undefined) throw notWaiting()

  let offer = await offerAgain(run, paused, 'beforeRequest')
  if (run.setup.plan.wrapRequest.length > 0 && (await lacksSomething(run, paused, offer))) {
    offer = await offerAgain(run, paused, 'wrapRequest', offer.context)
  }
  const ledgers = ledgersFor(run, offer)
  const pauses = await pausesOf(run, paused, ledgers)
  const turn = new Turn(run, withToolsOf(pauses, run, offer), paused.at)
  const reviews = await decide(turn, ledgers, [...pauses.values()], decisions)

  const waiting = new Map<string, Waiting>()
  const resumed = heldCalls(paused, pauses)
  for (const [at, [id, found]] of [...pauses].entries()) {
    const review = reviews[at] as Review
    const expiresAt = paused.mark?.waiting.find(({ toolCallId }) => toolCallId === id)?.expiresAt ?? 0
    waiting.set(id, { ...(review.asked as Waiting), expiresAt })
    run.steps = Math.max(run.steps, found.paused?.steps ?? 0)
    turn.name ??= found.paused?.turn
    resumed.set(id, review)
  }
  run.waiting = waiting
  run.counts = { ...paused.mark?.counts }
  turn.resumed = resumed
  const calls = paused.open.flatMap((call) => (resumed.has(call.id) ? (resumed.get(call.id)?.start ?? call) : []))
  await finishTurn(run, paused, resumed, () => run.runTools(turn, calls))
  for (const [id, found] of pauses) {
    const { start, verdicts } = resumed.get(id) as Review
    if (start === undefined || !turn.held?.has(id) || turn.failure !== undefined) continue
    await ledgers.keep(found, verdicts)
    waiting.set(id, { ...(waiting.get(id) as Waiting), isAnswered: true })
  }
  return { turn, reply: paused.reply, at: paused.at }
}

function ledgersFor({ setup, options }: Run, { request, asker }: Offer): Ledgers {
  const approvers = approversOf(setup.plan, [...setup.tools, ...(request.tools ?? [])])
  return new Ledgers(approvers, { principal: asker, signal: options.signal })
}

/** Whether a layer may have added a paused call's tool, or named the principal that its pause belongs to. */
async function lacksSomething(run: Run, { open, mark }: PausedTurn, offer: Offer): Promise<boolean> {
  if (open.some(({ name }) => !toolIn(run, offer, name))) return true
  const answered = run.decisions[0]
  const pause = answered ? native.pauseOf(answered.id) : mark?.waiting[0]?.case
  return pause !== undefined && (await ledgersFor(run, offer).find(String(pause))) === undefined
}

/** In `messages`, pairing has put a result that was not `given` after each call that had none. */
function pausedTurn(messages: Message[], given: Set<Message>): PausedTurn | undefined {
  const openAt = (at: number): ToolCall[] =>
    messages[at]?.toolCalls?.filter((_, index) => !given.has(messages[at + 1 + index] as Message)) ?? []
  const at = messages.findLastIndex((_, at) => openAt(at).length > 0)
  const message = messages[at]
  if (message === undefined) return undefined
  const mark = markOf(message)
  const { content, toolCalls } = message
  const reply: CompletionResponse = { id: mark?.replyId ?? '', content, toolCalls, finishReason: 'tool_calls' }
  return { at, reply, mark, open: openAt(at) }
}

/** What the model call of a turn offered, and for whom, where the turn has no pause to tell. */
export async function offerFor(run: Run, turn: Omit<PausedTurn, 'mark'>): Promise<Offer> {
  const offer = await offerAgain(run, turn, 'beforeRequest')
  const isLacking = offer.asker === undefined || turn.open.some(({ name }) => !toolIn(run, offer, name))
  return isLacking && run.setup.plan.wrapRequest.length > 0
    ? offerAgain(run, turn, 'wrapRequest', offer.context)
    : offer
}

/**
 * Runs one kind of hook as for the paused turn's model call, because they may have added its tools, named its principal
 * or filled its metadata. No built-in takes part, and the reply is the one in the history.
 */
async function offerAgain(
  run: Run,
  { at, reply }: Pick<PausedTurn, 'at' | 'reply'>,
  hook: 'beforeRequest' | 'wrapRequest',
  context?: MiddlewareContext,
): Promise<Offer> {
  const setting = run.setting(run.messages.slice(0, at))
  const only = (name: typeof hook | 'onError'): Middleware[] =>
    setting.plan[name].map(({ owner, hook }) => ({ name: owner.name, [name]: hook.bind(owner) }))
  const plan = new Plan('Agent', [...only(hook), ...only('onError')])
  const provider = {
    ...setting.provider,
    name: setting.provider.name,
    complete: async () => ({ ...reply, cached: true }),
  }
  const call = new ModelCall({ ...setting, plan, provider }, native.Entry.Complete, context)
  await call.run(run.options.signal)
  return call
}

function toolIn(run: Run, offer: Offer, name: string): Tool | undefined {
  const isIt = (tool: Tool): boolean => tool.name === name
  return offer.request.tools?.find(isIt) ?? run.setup.tools.find(isIt)
}

/** A tool that was offered when the model called it stays available to that call, even if a hook now hides it. */
function withToolsOf(pauses: Map<string, FoundPause>, run: Run, offer: Offer): Offer {
  const tools = new Set(offer.request.tools)
  for (const { paused, runs } of pauses.values()) {
    for (const name of [paused?.toolCall.name ?? '', ...runs.map(({ tool }) => tool)]) {
      const tool = toolIn(run, offer, name)
      if (tool !== undefined) tools.add(tool)
    }
  }
  return { context: offer.context, asker: offer.asker, request: { ...offer.request, tools: [...tools] } }
}

/** The pauses of the open calls, by call id and in call order. One that has expired undecided is left out. */
async function pausesOf(run: Run, { mark, open }: PausedTurn, ledgers: Ledgers): Promise<Map<string, FoundPause>> {
  const decided = new Set(run.decisions.map(({ id }) => native.pauseOf(id)))
  const marked = new Map<string, Mark['waiting'][number]>()
  for (const entry of mark?.waiting ?? []) {
    if (open.some(({ id }) => id === entry.toolCallId)) marked.set(String(entry.case), entry)
  }
  const byCall = new Map<string | undefined, FoundPause>()
  for (const pause of new Set([...decided, ...marked.keys()])) {
    const found = await ledgers.find(pause)
    const entry = marked.get(pause)
    if (found === undefined && !decided.has(pause) && (entry?.expiresAt ?? 0) <= Date.now()) continue
    if (found === undefined) throw ledgers.notFound()
    const id = found.paused?.toolCall.id
    const belongs = mark === undefined ? open.some((call) => call.id === id) : entry?.toolCallId === id
    if (id === undefined || !belongs || byCall.has(id)) throw notWaiting()
    byCall.set(id, found)
  }
  return new Map(open.flatMap(({ id }) => (byCall.has(id) ? [[id, byCall.get(id) as FoundPause]] : [])))
}

/** The open calls that were held behind a paused one, by id. The ledger vouches that the model made them. */
function heldCalls({ mark, open }: PausedTurn, pauses: Map<string, FoundPause>): Map<string, Review> {
  const held = new Map<string, Review>()
  for (const call of open) {
    if (pauses.has(call.id) || mark?.waiting.some(({ toolCallId }) => toolCallId === call.id)) continue
    const digest = digestOf(call)
    const ahead = [...pauses.values()].find(({ paused }) => paused?.later?.includes(digest))
    if (ahead === undefined) continue
    // Each replay of this resume comes to the same pause, and so to the same outcome.
    held.set(
      call.id,
      Review.with({ pause: native.pauseNamed(`${ahead.paused?.turn} ${digest}`), resumed: true, held: true }),
    )
  }
  return held
}

/** Lets `work` add results to the paused turn, and then puts them, and whatever followed the turn, in order. */
async function finishTurn(
  run: Run,
  { at, reply, mark, open }: PausedTurn,
  resumed: Map<string, Review>,
  work: () => Promise<void>,
): Promise<void> {
  const { messages } = run
  const message = messages[at] as Message
  // The history shows the calls that the model made, whatever has been done to it since.
  const toolCalls = (message.toolCalls ?? []).map((call) => resumed.get(call.id)?.call?.toolCall ?? call)
  const later = messages.splice(at + 1 + toolCalls.length)
  const results = new Map(messages.splice(at + 1).map((result) => [result.toolCallId, result]))
  for (const { id } of open) {
    if (resumed.has(id)) results.delete(id)
    else if (mark?.waiting.some(({ toolCallId }) => toolCallId === id)) {
      run.addResult({ toolCallId: id, result: null, error: EXPIRED }, undefined, true)
    }
  }
  await work()
  for (const result of messages.splice(at + 1)) results.set(result.toolCallId, result)
  messages[at] = { ...message, toolCalls }
  for (const each of [...toolCalls.flatMap(({ id }) => results.get(id) ?? []), ...later]) messages.push(each)
  markPaused(run, at, reply.id)
}

function notWaiting(): HooklineError {
  const remedy = 'Pass the `messages` of the run whose `interrupts` you are answering'
  return new HooklineError('APPROVAL_NOT_FOUND', `These messages hold no call that waits for that approval. ${remedy}`)
}
