import { aBoolean, aDuration, anInteger, anObject, checkOptions, either } from '../options.js'

/** How long, and in how long a queue, a call waits. By default for 10 minutes, and 10,000 calls a key. */
export type Wait = boolean | { maxMs?: number; maxQueue?: number }

export const aWait = either(aBoolean, anObject)

/** `wait` as the engine takes it. */
export function boundsOf(where: string, wait: Wait | undefined): Exclude<Wait, boolean> | undefined {
  const bounds = wait === true ? {} : wait || undefined
  if (bounds) checkOptions(`${where}: \`wait\``, bounds, { maxMs: aDuration, maxQueue: anInteger(0) })
  return bounds
}
