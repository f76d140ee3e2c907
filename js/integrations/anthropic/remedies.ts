/**
 * Claude binds a thinking block to all that came before it. A hook, trimming or redaction that changes an earlier message
 * makes the block invalid for good. Only some models check this, and only some servers take the option that lifts it.
 */

import { Data, Identity } from '../../adapter/index.js'
import { headerEntries } from '../clients/endpoint.js'
import type { Fields } from '../clients/protocol.js'
import { refusedMedia } from '../clients/refused-media.js'
import { type Remedy, standingRemedy } from '../clients/remedies.js'
import { refusedSchema } from '../clients/tool-schemas.js'
import { recordsIn } from '../clients/traits.js'
import { refusedDeferral } from './found-tools.js'

const BINDING_BETA = 'thinking-binding-controls-2026-08-01'
const INVALID_BLOCK =
  /invalid `?(signature|data)`? in `?(redacted_)?thinking|thinking`? blocks .*cannot be modified|bound to a different conversation/i

const takesBinding = (thinking: unknown): thinking is Fields =>
  Data.isRecord(thinking) && (thinking.type === 'enabled' || thinking.type === 'adaptive')

const behaviorOf = ({ thinking }: Fields): unknown =>
  ((thinking as Fields | undefined)?.block_binding as Fields | undefined)?.prefix_mismatch_behavior

const canAskToDrop = (reason: string, body: Fields): boolean =>
  reason.includes('drop_block') && takesBinding(body.thinking) && behaviorOf(body) == null

const boundThinking: Remedy = {
  notice: 'it is asked to drop thinking blocks that follow an edited message',
  blame: (reason, body) => (canAskToDrop(reason, body) ? ['all'] : []),
  mend({ body, options }, _blamed, clientHeaders) {
    if (!takesBinding(body.thinking) || behaviorOf(body) != null) return { body, options }
    const thinking = { ...body.thinking, block_binding: { prefix_mismatch_behavior: 'drop_block' } }
    const isBeta = ([name]: [string, unknown]): boolean => name.toLowerCase() === 'anthropic-beta'
    // A request's header replaces both the client's and the one that the SDK makes of `betas`.
    const own = headerEntries(options.headers)
    const given = own.find(isBeta)?.[1] ?? body.betas ?? headerEntries(clientHeaders).find(isBeta)?.[1] ?? []
    const headers = [...own.filter((each) => !isBeta(each)), ['anthropic-beta', [given, BINDING_BETA].flat().join(',')]]
    return { body: { ...body, thinking }, options: { ...options, headers: Object.fromEntries(headers) } }
  },
}

const sealOf = ({ type, signature, data }: Fields): string | undefined =>
  type === 'thinking' ? String(signature) : type === 'redacted_thinking' ? String(data) : undefined

/** The block that the server names is invalid, and so are those after it, which were bound to it. */
const invalidThinking: Remedy = {
  notice: 'thinking blocks that it no longer takes are left out',
  blame(reason, body, isRepeat) {
    if (!INVALID_BLOCK.test(reason) || canAskToDrop(reason, body) || behaviorOf(body) === 'error') return []
    const from = isRepeat ? 0 : Number(/\bmessages\.(\d+)/.exec(reason)?.[1] ?? 0)
    const blocks = recordsIn(body.messages)
      .slice(from)
      .flatMap(({ content }) => recordsIn(content))
    return blocks.flatMap(sealOf).flatMap((seal) => (seal === undefined ? [] : Identity.of(seal).id))
  },
  mend({ body, options }, blamed) {
    const isKept = (block: Fields): boolean => sealOf(block) === undefined || !blamed.has(Identity.of(sealOf(block)).id)
    const messages = recordsIn(body.messages).flatMap((turn) => {
      if (turn.role !== 'assistant' || !Array.isArray(turn.content)) return [turn]
      const content = turn.content.filter(isKept)
      return content.length > 0 ? [{ ...turn, content }] : []
    })
    return { body: { ...body, messages }, options }
  },
}

/** A turn in which the model thinks has to begin with thinking, and one that another model began does not. */
const unthoughtTurn = standingRemedy(
  /Expected `thinking` or `redacted_thinking`/,
  'thinking is off for the rest of a turn that began without it',
  ({ messages }) => {
    const turns = recordsIn(messages)
    const asked = turns.findLastIndex(
      ({ role, content }) => role === 'user' && recordsIn(content)[0]?.type !== 'tool_result',
    )
    const first = turns[asked + 1]
    return first === undefined || sealOf(recordsIn(first.content)[0] ?? {}) !== undefined ? {} : { thinking: undefined }
  },
)

export const MESSAGES_REMEDIES: Remedy[] = [
  refusedDeferral,
  refusedSchema,
  boundThinking,
  invalidThinking,
  unthoughtTurn,
  refusedMedia,
]
