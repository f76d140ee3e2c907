import { readFile, stat } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import { HooklineError, messageOf } from '../../errors.js'
import { callNative, native } from '../../native.js'
import { aName, checkOptions, checkValue, either, required, rule } from '../../options.js'
import type { Middleware } from '../../pipeline/middleware.js'
import type { ToolList } from '../../tools/tool.js'
import { aList } from '../bridge.js'
import { checkParameters, describeIssue } from '../toolsets/definition.js'
import { type AnyDefinition, Catalog, isDefinition, type Known } from './catalog.js'
import { type Installation, LoadedManifest, type Manifest, type Place } from './manifest.js'

export interface ManifestOptions {
  /** The toolsets and tools that the manifest may name. */
  tools?: ToolList
  /** The definitions that it may name. A middleware object can be installed for a whole environment. */
  middleware?: readonly (AnyDefinition | Middleware)[]
}

export interface ManifestProblem {
  file: string
  line: number
  column: number
  message: string
}

/** `INVALID_MANIFEST`: all that is wrong with a manifest. */
export class ManifestError extends HooklineError {
  override name = 'ManifestError'
  declare readonly code: 'INVALID_MANIFEST'
  /** In the order of the file. */
  readonly problems: ManifestProblem[]

  constructor(problems: ManifestProblem[], options?: ErrorOptions) {
    const lines = problems.map(({ file, line, column, message }) => `\n  ${file}:${line}:${column}: ${message}`)
    super('INVALID_MANIFEST', `The manifest cannot be used:${lines.join('')}`, options)
    this.problems = problems
  }
}

type Problem = Place & { message: string }
type Named = { name: string }[]
/** See `Document` in src/tools/manifest/mod.rs. */
type Document = { installations: Installation[]; agents: Named; environments: Named }

const MAX_PROBLEMS = 200
const aPath = either(
  aName,
  rule('a file URL', (path) => path instanceof URL && path.protocol === 'file:'),
)

/**
 * Reads a YAML manifest, and checks it against the program's tools and middleware. It rejects with a `ManifestError`
 * that lists every problem.
 *
 * @example
 * const manifest = await loadManifest('hookline.yaml', { tools: [inventory], middleware: [policy, audit] })
 * const bridge = manifest.forAgent('AssistantAgent', { environment: 'local' })
 */
export async function loadManifest(path: string | URL, options: ManifestOptions = {}): Promise<Manifest> {
  checkValue('loadManifest', 'path', path, required(aPath))
  checkOptions('loadManifest', options, { tools: aList, middleware: aList })
  const catalog = new Catalog(options.tools ?? [], options.middleware ?? [])
  const file = path instanceof URL ? fileURLToPath(path) : path
  const bytes = await read(file)
  const engine = callNative(() => new native.NativeManifest(bytes, catalog.json))
  const [{ installations, agents, environments }, problems] = JSON.parse(engine.contents()) as [Document, Problem[]]
  for (const installation of installations) {
    if (problems.length >= MAX_PROBLEMS) break
    problems.push(...parameterProblems(installation, catalog.middleware[installation.middleware] as Known))
  }
  if (problems.length > 0) throw new ManifestError(inOrder(problems).map((problem) => ({ file, ...problem })))
  const names = (list: Named): string[] => list.map(({ name }) => name)
  return new LoadedManifest(engine, catalog, installations, names(agents), names(environments))
}

async function read(file: string): Promise<Uint8Array> {
  try {
    const stats = await stat(file)
    if (!stats.isFile()) throw new Error('it is not a regular file')
    if (stats.size > native.MAX_MANIFEST_BYTES) {
      throw new Error(`it has ${stats.size} bytes, and the limit is ${native.MAX_MANIFEST_BYTES}`)
    }
    return await readFile(file)
  } catch (cause) {
    throw new ManifestError([{ file, line: 1, column: 1, message: `cannot be read: ${messageOf(cause)}` }], { cause })
  }
}

function parameterProblems({ place, parameters, places }: Installation, { name, source }: Known): Problem[] {
  if (!isDefinition(source)) return []
  const { issues } = checkParameters(source.schema, parameters ?? {})
  return issues.slice(0, MAX_PROBLEMS).map((issue) => {
    const keys = issue[0].split('.')
    const path = keys.map((_, at) => keys.slice(0, at + 1).join('.')).findLast((each) => Object.hasOwn(places, each))
    return { ...(path === undefined ? place : (places[path] as Place)), message: `"${name}": ${describeIssue(issue)}` }
  })
}

/** A mistake behind an anchor is found once for each alias, and shown once. */
function inOrder(problems: Problem[]): Problem[] {
  const distinct = new Map(problems.map((problem) => [JSON.stringify(problem), problem]))
  return [...distinct.values()].sort((a, b) => a.line - b.line || a.column - b.column).slice(0, MAX_PROBLEMS)
}
