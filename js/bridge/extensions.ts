/** The extensions of a bridge, from attachment to disposal. */

import { isRecord } from '../data.js'
import { ConfigurationError, HooklineError, kindOf, messageOf } from '../errors.js'
import { aFunction, aNumber, checkValue, required, rule } from '../options.js'
import { checkTools, type Tool, type ToolList } from '../tools/tool.js'
import type { ToolBridge } from './bridge.js'

/** A plain object or a class instance. */
export interface Extension {
  /** The names of its tools begin with this and `_`. */
  namespace: string
  tools: ToolList
  /** Higher attaches earlier and is disposed of later. Default 0. */
  priority?: number
  onAttach?(bridge: ToolBridge): unknown
  onDispose?(): unknown
}

export interface Attachment {
  extension: Extension
  tools: Tool[]
  /** Its `onAttach`, once that has begun. */
  attaching?: Promise<unknown>
}

const aNamespace = rule(
  'at most 32 lower-case letters, digits and _, starting with a letter',
  (name) => typeof name === 'string' && /^[a-z][a-z0-9_]{0,31}$/.test(name),
)

/** Checks extensions, and puts them in the order of attachment. */
export function checkExtensions(extensions: readonly Extension[], taken: Iterable<string>): Attachment[] {
  const namespaces = new Set(taken)
  const checked = extensions.map((extension) => {
    if (!isRecord(extension as unknown)) {
      throw new ConfigurationError(`bridge.attach: an extension must be an object, not ${kindOf(extension)}`)
    }
    const { namespace } = extension
    checkValue('bridge.attach', 'namespace', namespace, required(aNamespace))
    const where = `Extension "${namespace}"`
    if (namespaces.has(namespace)) throw new ConfigurationError(`${where}: another extension has that namespace`)
    namespaces.add(namespace)
    checkValue(where, 'priority', extension.priority, aNumber)
    checkValue(where, 'onAttach', extension.onAttach, aFunction)
    checkValue(where, 'onDispose', extension.onDispose, aFunction)
    const tools = checkTools(where, extension.tools)
    const stray = tools.find(({ name }) => !name.startsWith(`${namespace}_`))
    if (stray) throw new ConfigurationError(`${where}: tool "${stray.name}" must be named "${namespace}_${stray.name}"`)
    return { extension, tools }
  })
  return checked.sort((a, b) => (b.extension.priority ?? 0) - (a.extension.priority ?? 0))
}

/** Disposes of each, last first, and throws what went wrong: one error as it is, several as one. */
export async function disposeAll(attachments: readonly Attachment[], errors: unknown[] = []): Promise<void> {
  for (const { extension, attaching } of attachments.toReversed()) {
    // A failure of `onAttach` is for `attach` to report.
    await attaching?.catch(() => {})
    try {
      await extension.onDispose?.()
    } catch (error) {
      errors.push(error)
    }
  }
  if (errors.length === 1) throw errors[0]
  if (errors.length > 1) {
    const message = `${errors.length} steps of extensions failed: ${errors.map(messageOf).join('; ')}`
    throw new HooklineError('EXTENSIONS_FAILED', message, { cause: new AggregateError(errors) })
  }
}
