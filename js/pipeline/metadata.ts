import { AsyncLocalStorage } from 'node:async_hooks'
import { HooklineError } from '../errors.js'
import { aFunction, anObject, checkValue, required } from '../options.js'
import type { Metadata } from '../types.js'

/** Every installed copy of hookline shares one, as for principals. */
const SHARED = Symbol.for('hookline.metadata.1')
const world = globalThis as { [SHARED]?: AsyncLocalStorage<Metadata> }
world[SHARED] ??= new AsyncLocalStorage()
const METADATA = world[SHARED]

/**
 * Runs `work` with `metadata`. Every model call and tool call that it starts shares that object, unless the call is given
 * one itself.
 *
 * @example
 * const result = await withMetadata({ plan: user.plan }, () => run(agent, 'Hello'))
 */
export function withMetadata<T>(metadata: Metadata, work: () => T): T {
  checkValue('withMetadata', 'metadata', metadata, required(anObject))
  checkValue('withMetadata', 'work', work, required(aFunction))
  return METADATA.run(metadata, work)
}

export const currentMetadata = (): Metadata | undefined => METADATA.getStore()

export const metadataRequired = (tool: string, why: string): HooklineError =>
  new HooklineError(
    'METADATA_REQUIRED',
    `The call to "${tool}" cannot go on: ${why}. Make the call inside \`withMetadata(metadata, work)\``,
  )
