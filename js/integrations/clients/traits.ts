/** What the cache and a fallback have to know of a request in the vendor's own form. */

import { Data, Vendor } from '../../adapter/index.js'
import type { RequestTraits } from '../../index.js'
import type { Fields, Wire } from './protocol.js'

export function recordsIn(list: unknown): Fields[] {
  if (!Array.isArray(list)) return []
  return list.every(Data.isRecord) ? list : list.filter(Data.isRecord)
}

/** `tools` are all the definitions in `body`. */
export function traitsOf(wire: Wire, body: Fields, tools: Fields[]): RequestTraits {
  const traits: RequestTraits = {}
  const held = wire.heldState(body)
  const format = wire.readFormat(body)
  if (held === 'changing' || tools.some(Vendor.actsWithTool)) traits.cache = false
  if (held !== undefined)
    Object.assign(
      traits,
      Vendor.traitsOf({ conversation: body.conversation, previous_response_id: body.previous_response_id }),
      { fallback: false },
    )
  if (format !== undefined) traits.responseFormat = format
  return traits
}
