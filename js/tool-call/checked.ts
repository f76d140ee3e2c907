/** Validates a tool's arguments, and remembers enough to validate them again without transforming them twice. */

import { copy, equalsCopy, isPlain, isRecord, save } from '../data.js'
import { type Validation, validate } from '../tools/schema.js'
import type { Tool } from '../tools/tool.js'

type Args = Record<string, unknown>

export interface Checked {
  tool: Tool
  input: Args
  /** Layers and tools get a copy, against which this shows their edits. */
  output: Args
}

const SOURCES = new WeakMap<Args, Checked>()

/** Arguments for a tool, from a validation that was not its chain's: the one that a person has approved. */
export function argumentsFrom(checked: Checked): Args {
  const args = copy(checked.output)
  SOURCES.set(args, checked)
  return args
}

/** A copy that is still known to come from the same validation. */
export function copyArguments(args: Args): Args {
  const source = SOURCES.get(args)
  return source === undefined ? copy(args) : argumentsFrom(source)
}

/** The same text for equal data, whatever the order of its keys, and none for what is not data. */
export function sortedText(value: unknown): string | undefined {
  const sorted = (_: string, field: unknown): unknown =>
    isRecord(field) ? Object.fromEntries(Object.entries(field).sort(([a], [b]) => (a < b ? -1 : 1))) : field
  const saved = save(value)
  return saved && JSON.stringify(JSON.parse(saved.replace(/^\0/, '')), sorted)
}

export const sourceOf = (args: Args): Checked | undefined => SOURCES.get(args)

/** A string says what is wrong. */
type Checking = Checked | string

/** Validates arguments. If they stem from an `earlier` validation, what that transformed is not transformed again. */
export function recheck(tool: Tool, args: Args, earlier: Checked | undefined): Checking | Promise<Checking> {
  if (earlier === undefined) return check(tool, args)
  if (tool.parameters === earlier.tool.parameters) {
    return equalsCopy(args, earlier.output) ? { ...earlier, tool } : check(tool, inputBehind(args, earlier))
  }
  // Another schema gets what the layer gave it. Where it has the same transform, only the original input will fit.
  const orOriginal = (checking: Checking): Checking | Promise<Checking> =>
    typeof checking === 'string' && !equalsCopy(earlier.input, earlier.output)
      ? check(tool, inputBehind(args, earlier, tool))
      : checking
  const checking = check(tool, args)
  return checking instanceof Promise ? checking.then(orOriginal) : orOriginal(checking)
}

export function check(tool: Tool, input: Args): Checking | Promise<Checking> {
  const validation = validate(tool.parameters, input)
  if (validation instanceof Promise) return validation.then((settled) => toChecked(tool, input, settled))
  return toChecked(tool, input, validation)
}

function toChecked(tool: Tool, input: Args, validation: Validation): Checking {
  return validation.problem ?? { tool, input, output: validation.value as Args }
}

/** Rewritten arguments for `tool`, with the fields that no layer touched as they were before they were transformed. */
export function inputBehind(args: Args, checked: Checked, tool = checked.tool): Args {
  const { input, output } = checked
  const isSameSchema = tool.parameters === checked.tool.parameters
  if (isSameSchema && equalsCopy(args, output)) return input
  const restored = restore(args, input, output) as Args
  if (!isSameSchema || !isRecord(output)) return restored
  // A default need not be valid input, so the schema fills it in again.
  const isDefault = (key: string): boolean => !Object.hasOwn(input, key) && equalsCopy(args[key], output[key])
  return Object.fromEntries(Object.entries(restored).filter(([key]) => !isDefault(key)))
}

function restore(value: unknown, input: unknown, output: unknown): unknown {
  if (Array.isArray(value) && Array.isArray(input) && Array.isArray(output) && input.length === output.length) {
    return value.map((item, at) => (at < input.length ? restoreField(item, input[at], output[at]) : item))
  }
  if (!isRecord(value) || !isRecord(input) || !isRecord(output) || !isPlain(value)) return value
  const field = (key: string): unknown =>
    Object.hasOwn(input, key) && Object.hasOwn(output, key)
      ? restoreField(value[key], input[key], output[key])
      : value[key]
  return Object.fromEntries(Object.keys(value).map((key) => [key, field(key)]))
}

const restoreField = (value: unknown, input: unknown, output: unknown): unknown =>
  equalsCopy(value, output) ? input : restore(value, input, output)
