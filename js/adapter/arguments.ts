/** A tool call's arguments, from whatever a model wrote for them. */

import { copy, isRecord, MAX_DEPTH } from '../data.js'
import { kindOf } from '../errors.js'
import { refusalOf } from '../pipeline/shapes.js'
import type { ToolCall } from '../types.js'

export type Arguments = Pick<ToolCall, 'arguments' | 'invalidArguments'>

const invalid = (invalidArguments: string): Arguments => ({ arguments: {}, invalidArguments })

const INEXACT = 'a number in them is too large to be read exactly. Give it as a string'

function hasNumber(value: unknown, test: (number: number) => boolean): boolean {
  if (typeof value === 'number') return test(value)
  if (typeof value !== 'object' || value === null) return false
  for (const key in value) if (hasNumber((value as Record<string, unknown>)[key], test)) return true
  return false
}

const isLarge = (number: number): boolean => Math.abs(number) > Number.MAX_SAFE_INTEGER

/** Without its text, a large number is trusted only if it looks like a magnitude, such as 6.02214076e23. */
const mayBeRounded = (number: number): boolean => isLarge(number) && !/^-?\d(\.\d{1,9})?e/.test(String(number))

/** An integer must both have its value and print as its digits. Any other number is an approximation as written. */
function isExact(literal: string): boolean {
  const number = Number(literal)
  if (!isLarge(number)) return true
  if (!Number.isFinite(number)) return false
  const digits = /^(-?\d+)(\.0+)?$/.exec(literal)?.[1]
  return digits === undefined || (String(number) === digits && BigInt(number) === BigInt(digits))
}

/** Valid JSON, with quotes round each number that parsing would change. */
function quoteInexact(json: string): string {
  let isInString = false
  return json.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') isInString = !isInString
    return isInString || token === '"' || isExact(token) ? token : `"${token}"`
  })
}

/**
 * Takes JSON text or what it was parsed to. No text at all is how many servers write "no arguments". Give the text
 * where there is one: it tells a number that was rounded from one that was not, and keeps its digits, as a string.
 * Without the text, such a number becomes `null`. The other arguments stay, so that redaction can restore them.
 */
export function readArguments(given: unknown): Arguments {
  let value = given
  try {
    if (typeof given === 'string') value = given.trim() === '' ? {} : JSON.parse(given)
  } catch {
    return invalid('they are not valid JSON')
  }
  if (value === undefined) return { arguments: {} }
  if (!isRecord(value)) return invalid(`they must be a JSON object, not ${kindOf(value)}`)
  let args: Arguments['arguments']
  try {
    // A request is a few levels round them, and has to fit under the limit too.
    args = copy(value, MAX_DEPTH / 2)
  } catch {
    return invalid(`they are more than ${MAX_DEPTH / 2} levels deep`)
  }
  if (typeof given !== 'string') {
    if (!hasNumber(args, mayBeRounded)) return { arguments: args }
    const json = JSON.stringify(args, (_, each: unknown) =>
      typeof each === 'number' && mayBeRounded(each) ? null : each,
    )
    return { arguments: JSON.parse(json), invalidArguments: INEXACT }
  }
  const quoted = hasNumber(args, isLarge) ? quoteInexact(given) : given
  return quoted === given ? { arguments: args } : { arguments: JSON.parse(quoted), invalidArguments: INEXACT }
}

/**
 * A framework parses arguments itself, and would run a tool with a rounded number. Without its arguments such a call
 * counts as changed, and so is written as one that cannot run.
 */
export function withoutInexact<T extends { toolCalls?: ToolCall[] }>(body: T): T {
  const isInexact = ({ invalidArguments }: ToolCall): boolean => invalidArguments === INEXACT
  if (!body.toolCalls?.some(isInexact)) return body
  const emptied = (call: ToolCall): ToolCall => (isInexact(call) ? { ...call, arguments: { refused: INEXACT } } : call)
  return { ...body, toolCalls: body.toolCalls.map(emptied) }
}

/** A client's caller runs whatever call has a name that it knows, so one that a built-in has refused gets another. */
export function withRefusedRenamed<T extends { toolCalls?: ToolCall[] }>(body: T): T {
  if (!body.toolCalls?.some(refusalOf)) return body
  const rename = (call: ToolCall): ToolCall =>
    refusalOf(call) ? { ...call, name: `unknown_placeholder_in_${call.name}`.slice(0, 64) } : call
  return { ...body, toolCalls: body.toolCalls.map(rename) }
}
