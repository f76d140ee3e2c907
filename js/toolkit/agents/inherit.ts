/** The built-ins of a parent that its sub-agents run under too. */

import { BUILTIN } from '../../brand.js'
import type { Middleware } from '../../pipeline/middleware.js'
import type { ToolChain } from '../../tool-call/chain.js'

/** From every list that the call has passed, outermost first. A hook that the user has put on a built-in stays behind. */
export function inheritedFrom(chain: ToolChain | undefined): Middleware[] {
  if (chain === undefined) return []
  const { plan, outer } = chain.site
  const own = plan.order.inherited.map((at) => ({ name: plan.list[at]?.name as string, [BUILTIN]: plan.builtinAt(at) }))
  return [...inheritedFrom(outer), ...own]
}
