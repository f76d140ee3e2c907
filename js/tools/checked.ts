/** Validates a tool's arguments, and remembers enough to validate them again without transforming them twice. */

import { equalsCopy, isPlain, isRecord } from '../data.js'
import { type Validation, validate } from './schema.js'
import type { Tool } from './tool.js'

type Args = Record<string, unknown>

export interface Checked {
  tool: Tool
  input: Args
  /** Layers and tools get a copy, against which this shows their edits. */
  output: Args
}

/** A string says what is wrong. */
export function check(tool: Tool, input: Args): Checked | string | Promise<Checked | string> {
  const validation = validate(tool.parameters, input)
  if (validation instanceof Promise) return validation.then((settled) => toChecked(tool, input, settled))
  return toChecked(tool, input, validation)
}

function toChecked(tool: Tool, input: Args, validation: Validation): Checked | string {
  return validation.problem ?? { tool, input, output: validation.value as Args }
}

/** Rewritten arguments for `tool`, with the fields that no layer touched as they were before they were transformed. */
export function inputBehind(args: Args, checked: Checked, tool: Tool): Args {
  const isSameSchema = tool.parameters === checked.tool.parameters
  if (isSameSchema && equalsCopy(args, checked.output)) return checked.input
  return restore(args, checked.input, checked.output) as Args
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
