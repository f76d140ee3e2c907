/** The `call` that tools and layers get. */

import { anotherCopy, BRAND, hasForeignSymbol } from '../brand.js'
import type { Audience, Role, ToolCallInfo } from '../tools/tool.js'
import type { Metadata } from '../types.js'
import type { ToolChain } from './chain.js'

/** On a `ToolCallInfo`: the chain that it belongs to, which may be that of another installed copy of hookline. */
export const CHAIN: unique symbol = Symbol.for('hookline.chain')

export const anyChainOf = (call: Partial<ToolCallInfo> | undefined): ToolChain | undefined =>
  (call as { [CHAIN]?: ToolChain } | undefined)?.[CHAIN]

export function chainOf(call: Partial<ToolCallInfo> | undefined): ToolChain | undefined {
  const chain = anyChainOf(call)
  return chain?.brand === BRAND ? chain : undefined
}

/** Like `chainOf`, for code that would do less than it promises in another copy's chain. There it throws. */
export function ownChain(call: Partial<ToolCallInfo> | undefined, what: string): ToolChain | undefined {
  const chain = chainOf(call)
  if (chain === undefined && call != null && (anyChainOf(call) || hasForeignSymbol(call, ['hookline.chain'], CHAIN))) {
    throw anotherCopy(what)
  }
  return chain
}

/** Says that a call has given more than its result, or a failure in the guise of one, so that no cache keeps it. */
export function noteSideOutput(call: ToolCallInfo): void {
  const whole = chainOf(call)?.whole
  if (whole !== undefined) whole.sideOutputs = (whole.sideOutputs ?? 0) + 1
}

/** For a call that nothing can abort. A signal costs microseconds, so it is made only for a tool that asks. */
class UnabortableInfo implements ToolCallInfo {
  readonly id: string
  readonly principal: string | undefined
  readonly metadata: Metadata
  readonly role: Role
  readonly audience: Audience
  readonly [CHAIN]: ToolChain
  #signal: AbortSignal | undefined

  constructor(chain: ToolChain) {
    this.id = chain.id
    this.principal = chain.site.principal
    this.metadata = chain.site.metadata
    this.role = chain.role
    this.audience = chain.site.audience ?? 'model'
    this[CHAIN] = chain
  }

  get signal(): AbortSignal {
    this.#signal ??= new AbortController().signal
    return this.#signal
  }
}

export function infoFor(chain: ToolChain, signal: AbortSignal | undefined): ToolCallInfo {
  if (signal === undefined) return new UnabortableInfo(chain)
  const { principal, metadata, audience = 'model' } = chain.site
  return { id: chain.id, signal, principal, metadata, role: chain.role, audience, [CHAIN]: chain } as ToolCallInfo
}
