/** A guardrail's check on OpenAI's moderation endpoint. */

import type { OpenAI } from 'openai'
import { Check } from '../../adapter/index.js'
import { type GuardrailCheck, HooklineError } from '../../index.js'

export interface ModerationOptions {
  /** Default `'omni-moderation-latest'`. */
  model?: string
}

/** In any script, this is less than the 32,768 tokens beyond which the endpoint leaves text out. */
const PIECE_CHARS = 8000
const OVERLAP_CHARS = 400
const PIECES_AT_ONCE = 4

function piecesOf(text: string): string[] {
  const step = PIECE_CHARS - OVERLAP_CHARS
  const length = Math.max(1, Math.ceil((text.length - OVERLAP_CHARS) / step))
  return Array.from({ length }, (_, at) => text.slice(at * step, at * step + PIECE_CHARS).toWellFormed())
}

/**
 * A check that blocks what OpenAI's moderation endpoint flags. The reason names the categories.
 *
 * @example
 * const check = moderation(new OpenAI())
 * guardrail({ name: 'moderation', input: check, output: check })
 */
export function moderation(client: Pick<OpenAI, 'moderations'>, options: ModerationOptions = {}): GuardrailCheck {
  const aClient = Check.rule(
    'an OpenAI client',
    (given) => typeof (given as OpenAI | null)?.moderations?.create === 'function',
  )
  Check.options('moderation', { client }, { client: Check.required(aClient) })
  Check.options('moderation', options, { model: Check.aName })
  const { model = 'omni-moderation-latest' } = options

  async function flagsOf(input: string, signal: AbortSignal): Promise<OpenAI.Moderation[]> {
    const { results } = await client.moderations.create({ model, input }, { signal })
    if (typeof results?.[0]?.flagged !== 'boolean') {
      throw new HooklineError('INVALID_REPLY', 'The moderation endpoint gave no verdict')
    }
    return results.filter(({ flagged }) => flagged)
  }

  return async (text, { signal }) => {
    const pieces = piecesOf(text)
    while (pieces.length > 0) {
      // The SDK leaves a listener on the signal of each request.
      const requests = pieces.splice(0, PIECES_AT_ONCE).map((piece) => flagsOf(piece, AbortSignal.any([signal])))
      const flags = (await Promise.all(requests)).flat()
      if (flags.length === 0) continue
      const categories = flags.flatMap(({ categories }) => Object.entries(categories ?? {}).filter(([, is]) => is))
      return { block: [...new Set(categories.map(([name]) => name))].join(', ') || 'flagged' }
    }
    return undefined
  }
}
