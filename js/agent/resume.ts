/** Carries on the turn at which an earlier run paused. The model is not asked again. */

import { ModelCall } from '../driver/model-call.js'
import { HooklineError } from '../errors.js'
import { native } from '../native.js'
import type { Middleware, MiddlewareContext } from '../pipeline/middleware.js'
import { Plan } from '../pipeline/plan.js'
import { type Case, caseNameIn, findCase, gatesOf, notFound } from '../toolkit/approval/cases.js'
import { checkDecisions, decide } from '../toolkit/approval/decisions.js'
import type { Passage } from '../toolkit/approval/passage.js'
import { interruptOf } from '../toolkit/approval/stored-call.js'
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
  const { resume: decisions = [] } = run.options
  checkDecisions(decisions)
  const paused = pausedTurn(run.messages, new Set(given))
  if (decisions.length === 0 && paused?.mark === undefined) return undefined
  if (paused === undefined) throw notWaiting()

  let offer = await offerAgain(run, paused, 'beforeRequest')
  if (run.setup.plan.wrapRequest.length > 0 && paused.open.some(({ name }) => !toolIn(run, offer, name))) {
    offer = await offerAgain(run, paused, 'wrapRequest', offer.context)
  }
  const cases = await casesOf(run, paused, offer)
  const turn = new Turn(run, withToolsOf(cases, run, offer))
  const passages = await decide(turn, [...cases.values()], decisions)

  run.waiting = new Map()
  run.counts = { ...paused.mark?.counts }
  turn.resumed = new Map()
  const ready: ToolCall[] = []
  for (const [id, found] of cases) {
    const passage = passages.get(found) as Passage
    const approval = found.approvals.findLast(({ state }) => state.is === 'pending') ?? found.approvals[0]
    const expiresAt = paused.mark?.waiting.find(({ toolCallId }) => toolCallId === id)?.expiresAt ?? 0
    if (approval !== undefined) run.waiting.set(id, { interrupt: interruptOf(id, approval), expiresAt })
    run.steps = Math.max(run.steps, found.origin?.steps ?? 0)
    turn.resumed.set(id, passage)
    if (passage.start !== undefined) ready.push(passage.start)
  }
  await finishTurn(run, paused, cases, () => run.runTools(turn, ready))
  return { turn, reply: paused.reply, at: paused.at }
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

/**
 * Runs one kind of hook as for the paused turn's model call, because they may have added its tools, named its principal
 * or filled its metadata. No built-in takes part, and the reply is the one in the history.
 */
async function offerAgain(
  run: Run,
  { at, reply }: PausedTurn,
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
function withToolsOf(cases: Map<string, Case>, run: Run, offer: Offer): Offer {
  const tools = new Set(offer.request.tools)
  for (const { origin, approvals } of cases.values()) {
    for (const name of [origin?.toolCall.name ?? '', ...approvals.map(({ tool }) => tool)]) {
      const tool = toolIn(run, offer, name)
      if (tool !== undefined) tools.add(tool)
    }
  }
  return { context: offer.context, principal: offer.principal, request: { ...offer.request, tools: [...tools] } }
}

/** The cases of the open calls, by call id and in call order. One that has expired undecided is left out. */
async function casesOf(run: Run, { mark, open }: PausedTurn, offer: Offer): Promise<Map<string, Case>> {
  const { resume: decisions = [], signal } = run.options
  const gates = gatesOf(run.setup.plan, [...run.setup.tools, ...(offer.request.tools ?? [])])
  const decided = new Set(decisions.map(({ id }) => caseNameIn(id)))
  const marked = new Map<string, Mark['waiting'][number]>()
  for (const entry of mark?.waiting ?? []) {
    if (open.some(({ id }) => id === entry.toolCallId)) marked.set(String(entry.case), entry)
  }
  const byCall = new Map<string | undefined, Case>()
  for (const name of new Set([...decided, ...marked.keys()])) {
    const found = await findCase(gates, name, { principal: offer.principal, signal })
    const entry = marked.get(name)
    if (found === undefined && !decided.has(name) && (entry?.expiresAt ?? 0) <= Date.now()) continue
    if (found === undefined) throw notFound(gates)
    const id = found.origin?.toolCall.id
    const belongs = mark === undefined ? open.some((call) => call.id === id) : entry?.toolCallId === id
    if (id === undefined || !belongs || byCall.has(id)) throw notWaiting()
    byCall.set(id, found)
  }
  return new Map(open.flatMap(({ id }) => (byCall.has(id) ? [[id, byCall.get(id) as Case]] : [])))
}

/** Lets `work` add results to the paused turn, and then puts them, and whatever followed the turn, in order. */
async function finishTurn(
  run: Run,
  { at, reply, mark, open }: PausedTurn,
  cases: Map<string, Case>,
  work: () => Promise<void>,
): Promise<void> {
  const { messages } = run
  const message = messages[at] as Message
  // The history shows the calls that the model made, whatever has been done to it since.
  const toolCalls = (message.toolCalls ?? []).map((call) => cases.get(call.id)?.origin?.toolCall ?? call)
  const later = messages.splice(at + 1 + toolCalls.length)
  const results = new Map(messages.splice(at + 1).map((result) => [result.toolCallId, result]))
  for (const { id } of open) {
    if (cases.has(id)) results.delete(id)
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
