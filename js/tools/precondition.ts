/** Lets a tool tell whether the world has changed while its call waited for approval. */

import type { MaybePromise } from '../types.js'
import { chainOf } from './chain.js'
import type { Tool, ToolCallInfo } from './tool.js'

/**
 * On a tool: describes what the call relies on, such as a file's path and digest. It is asked when the call pauses,
 * and the text is stored with the approval. If it throws, the call has no precondition.
 */
export const PRECONDITION: unique symbol = Symbol('hookline.precondition')

export type Precondition = (args: Record<string, unknown>, call: ToolCallInfo) => MaybePromise<string | undefined>

export const preconditionOf = (tool: Tool): Precondition | undefined =>
  (tool as { [PRECONDITION]?: Precondition })[PRECONDITION]

/**
 * For a tool's `execute`: what its precondition said at the pause, or nothing if the call did not wait. The tool
 * compares, so that it can do so under its own lock. The person may have edited the arguments since.
 */
export function notedAtPause(call: ToolCallInfo | undefined): string | undefined {
  let chain = chainOf(call)
  while (chain !== undefined && chain.precondition === undefined) chain = chain.site.outer
  return chain?.precondition
}
