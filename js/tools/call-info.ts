/** The `call` that tools and layers get. */

import type { ToolChain } from './chain.js'
import type { Audience, Role, ToolCallInfo } from './tool.js'

/** On a `ToolCallInfo`: the chain that it belongs to. */
export const CHAIN: unique symbol = Symbol('hookline.chain')

/** For a call that nothing can abort. A signal costs microseconds, so it is made only for a tool that asks. */
class UnabortableInfo implements ToolCallInfo {
  readonly id: string
  readonly principal: string | undefined
  readonly metadata: Record<string, unknown>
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
