/** Tools as Python functions: their names, signatures, arguments, results and exceptions. */

import {
  describeSchema,
  HooklineError,
  isRecord,
  type JsonSchema,
  MAX_DEPTH,
  messageOf,
  type Tool,
  ToolError,
  ToolOutput,
} from '../../internal.js'

type Args = Record<string, unknown>

/** The parameters of every tool that runs a script. */
export const SCRIPT_PARAMETERS = { type: 'object', properties: { code: { type: 'string' } }, required: ['code'] }

const KEYWORDS = new Set(
  `False None True and as assert async await break class continue def del elif else except finally for from global if
   import in is lambda nonlocal not or pass raise return try while with yield`.split(/\s+/),
)

/** The interpreter lets nothing hide these. */
const BUILTINS = new Set(
  `abs all any bin bool bytes chr dict divmod enumerate filter float frozenset getattr hasattr hash hex id int isinstance
   iter len list map max min next oct open ord pow print property range repr reversed round set setattr slice sorted str
   sum tuple type zip`.split(/\s+/),
)

export const isFreeName = (name: string): boolean =>
  /^[A-Za-z_]\w*$/.test(name) && !KEYWORDS.has(name) && !BUILTINS.has(name)

const pythonName = (name: string): string => (KEYWORDS.has(name) ? `${name}_` : name.replaceAll('-', '_'))

/** A tool whose name is already Python keeps it. One that would take the same name gets a further `_`. */
export function functionsOf(tools: readonly Tool[]): Map<string, Tool> {
  const functions = new Map(tools.filter(({ name }) => isFreeName(name)).map((tool) => [tool.name, tool]))
  for (const tool of tools) {
    if (isFreeName(tool.name)) continue
    let name = pythonName(tool.name)
    while (functions.has(name) || BUILTINS.has(name)) name += '_'
    functions.set(name, tool)
  }
  return functions
}

/** Nothing, if the tool's schema does not list its fields. */
function parametersOf(tool: Tool) {
  const schema = describeSchema(tool.parameters)
  if (schema instanceof Error || !isRecord(schema.properties)) return undefined
  const required = Array.isArray(schema.required) ? schema.required : []
  const list = Object.entries(schema.properties).map(([key, field]) => ({
    key,
    schema: isRecord(field) ? field : {},
    isRequired: required.includes(key),
  }))
  return { list, isOpen: Boolean(schema.additionalProperties ?? schema.patternProperties) }
}

function allowsNull({ type, anyOf, oneOf }: JsonSchema): boolean {
  const choices = anyOf ?? oneOf
  return Array.isArray(choices) ? choices.some(allowsNull) : type === undefined || [type].flat().includes('null')
}

/** Positional arguments follow the order of the schema's fields. A string says why the call does not fit. */
export function bind(tool: Tool, positional: unknown[], keywords: [string, unknown][]): Args | string {
  // Scripts that wait for scripts would use up the processes.
  if (tool.parameters === SCRIPT_PARAMETERS) return 'a script cannot start another script'
  const { list, isOpen } = parametersOf(tool) ?? { list: [], isOpen: true }
  if (positional.length > list.length) {
    return `it takes ${list.length} positional arguments, but ${positional.length} were given`
  }
  const args = new Map(positional.map((value, at) => [list[at]?.key as string, value]))
  for (const [word, value] of keywords) {
    const known = list.find(({ key }) => key === word) ?? list.find(({ key }) => pythonName(key) === word)
    if (known === undefined && !isOpen) return `it got an unexpected keyword argument '${word}'`
    if (args.has(known?.key ?? word)) return `it got multiple values for argument '${word}'`
    args.set(known?.key ?? word, value)
  }
  // In Python, `None` is how an optional argument is left out.
  for (const { key, schema, isRequired } of list) {
    if (args.get(key) === null && !isRequired && !allowsNull(schema)) args.delete(key)
  }
  return Object.fromEntries(args)
}

/** For a model: one line a function, with each parameter's JSON Schema. */
export function signatureOf(name: string, tool: Tool): string {
  const parameters = parametersOf(tool)?.list.map(
    ({ key, schema, isRequired }) => `${pythonName(key)}: ${JSON.stringify(schema)}${isRequired ? '' : ' = ...'}`,
  )
  return `${name}(${parameters?.join(', ') ?? '**kwargs'})  # ${tool.description.replace(/\s+/g, ' ')}`
}

/** Objects go over as maps, because the interpreter reads some keys of a plain object as a type. */
export function toPython(value: unknown, depth = 0): unknown {
  if (depth > MAX_DEPTH) {
    throw new HooklineError('TOO_DEEP', `A value is nested more than ${MAX_DEPTH} levels deep, or contains itself`)
  }
  if (value === undefined || typeof value === 'function' || typeof value === 'symbol') return null
  if (typeof value !== 'object' || value === null) return value
  if (value instanceof ToolOutput) return toPython(value.result, depth + 1)
  if (value instanceof Uint8Array) return Buffer.from(value)
  if (Array.isArray(value) || value instanceof Set) return Array.from(value, (item) => toPython(item, depth + 1))
  if ('toJSON' in value && typeof value.toJSON === 'function') return toPython(value.toJSON(), depth + 1)
  const entries = value instanceof Map ? [...value] : Object.entries(value)
  return new Map(entries.map(([key, item]) => [toPython(key, depth + 1), toPython(item, depth + 1)]))
}

/** By a `ToolError`'s kind, or another error's code. */
const EXCEPTIONS: Record<string, string> = {
  APPROVAL_DENIED: 'PermissionError',
  PATH_DENIED: 'PermissionError',
  TIMEOUT: 'TimeoutError',
  'constraint-violation': 'PermissionError',
  'invalid-input': 'ValueError',
  'invalid-tool-name': 'NameError',
  'invalid-command-path': 'NameError',
}

export function exceptionFor(error: unknown): { type: string; message: string } {
  const key = error instanceof ToolError ? error.kind : error instanceof HooklineError ? error.code : ''
  return { type: EXCEPTIONS[key] ?? 'RuntimeError', message: messageOf(error) }
}
