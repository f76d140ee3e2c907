import type { Rewritable } from '../driver/request-call.js'
import { LoopError } from '../errors.js'
import { aListOf, aName, anInteger, checkOptions } from '../options.js'
import type { LoopGuardEffects, ToolHistory } from '../protocol.js'
import { sortedText } from '../tool-call/checked.js'
import type { Message, ToolCall } from '../types.js'
import { answeredCalls } from './answered-calls.js'
import { asMiddleware, capped, MODEL_HOOKS, type ModelBuiltin, makeBuiltin } from './builtin.js'

export interface LoopGuardOptions {
  /** After this many repeats of a call with the same outcome, the model is told. One more ends the run. Default 3. */
  maxRepeats?: number
  /** Names or globs of tools that may be repeated freely, such as one that polls. */
  ignore?: readonly string[]
}

const WARNING =
  '\n\n[Automatic note: you have made this same call several times, with the same outcome and nothing new in between. ' +
  'Do something else, or say what stops you. Repeating it again will end the run.]'

/** A caller of the manual methods may keep the messages that were prepared, with their warnings. */
const unwarned = (content: string): string => (content.endsWith(WARNING) ? content.slice(0, -WARNING.length) : content)

/** Gives each distinct value a number, from 0. */
function numbering<T>(): (value: T) => number {
  const numbers = new Map<T, number>()
  return (value) => numbers.get(value) ?? numbers.set(value, numbers.size).size - 1
}

/** A long run meets the same calls at every step. */
const ARGUMENTS = new WeakMap<ToolCall, string>()

function argumentsOf(call: ToolCall): string {
  const text = ARGUMENTS.get(call) ?? sortedText(call.arguments) ?? call.id
  ARGUMENTS.set(call, text)
  return text
}

/** Numbers the results, so that only numbers cross. Arguments are read only where two results have the same text. */
function historyOf(messages: readonly Message[]): ToolHistory | undefined {
  const calls = answeredCalls(messages)
  const [numberOfText, numberOfResult, numberOfTool] = [numbering<unknown>(), numbering<unknown>(), numbering<string>()]
  const texts = messages.map(({ content }, at) => calls[at] && numberOfText(unwarned(content)))
  const uses: number[] = []
  for (const text of texts) if (text !== undefined) uses[text] = (uses[text] ?? 0) + 1
  if (uses.every((count) => count === 1)) return undefined

  const history: ToolHistory = { runs: [[]], toolOf: [], tools: [] }
  let step: number[] | undefined
  for (const [at, { role, isError, parts = [] }] of messages.entries()) {
    if (role === 'assistant') step = undefined
    if (role === 'user') history.runs.push([])
    const [call, text] = [calls[at], texts[at]]
    if (call === undefined || text === undefined) continue
    const details = (): unknown[] => [call.name, argumentsOf(call), ...parts.map(contentOf)]
    const result = numberOfResult(uses[text] === 1 ? text : `${text} ${isError} ${details().map(numberOfText)}`)
    const tool = numberOfTool(call.name)
    history.toolOf[result] = tool
    history.tools[tool] = call.name.toWellFormed()
    if (step === undefined) {
      step = []
      history.runs.at(-1)?.push(step)
    }
    step.push(result)
  }
  return history
}

function contentOf(part: NonNullable<Message['parts']>[number]): unknown {
  if (typeof part.data === 'string') return part.data
  return part.data instanceof Uint8Array ? Buffer.from(part.data).toString('latin1') : (sortedText(part) ?? part)
}

const effects: LoopGuardEffects<Rewritable> = {
  readToolHistory: (call) => historyOf(call.request.messages),
  warnOfRepeats(call, results) {
    const messages = call.request.messages.slice()
    const places = answeredCalls(messages).flatMap((each, at) => (each ? at : []))
    for (const result of results) {
      const at = places[result] as number
      const message = messages[at] as Message
      messages[at] = { ...message, content: unwarned(message.content) + WARNING }
    }
    call.replaceMessages(messages)
  },
  endLoop(call, tool, repeats) {
    throw new LoopError(tool, repeats, call.request.messages)
  },
}

/**
 * Tells a model that it keeps making a call with the same outcome. If it goes on, the run ends with a `LoopError`.
 *
 * @example
 * new Agent({ provider, tools, middleware: [loopGuard({ maxRepeats: 2, ignore: ['job_status'] })] })
 */
export function loopGuard(options: LoopGuardOptions = {}): ModelBuiltin {
  checkOptions('loopGuard', options, { maxRepeats: anInteger(1), ignore: aListOf(aName) })
  const handle = makeBuiltin('loopGuard', { ...options, maxRepeats: capped(options.maxRepeats) })
  return asMiddleware('loop-guard', { handle, effects }, MODEL_HOOKS)
}
