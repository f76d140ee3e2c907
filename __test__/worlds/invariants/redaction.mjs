import { itemsOf } from '../attempts.mjs'
import { PLACEHOLDER, SECRETS } from '../vendor/model.mjs'

/**
 * No redacted value reached the vendor, and no placeholder a tool or a caller.
 *
 * @param {import('../types.js').History} history
 */
export function* redaction({ world, attempts, runs, turns, turnOf }) {
  if (itemsOf(world, 'redaction').length === 0) return
  for (const { id, provider, body } of attempts) {
    for (const secret of SECRETS) if (body.includes(secret)) yield `${provider} got ${secret} in attempt ${id}`
  }
  for (const run of runs) {
    const { note } = run.arguments
    if (!note.includes(world.topics[turnOf(run).topic].secret)) yield `${run.name} got ${note} in run ${run.id}`
  }
  for (const { id, heard, pause } of turns) {
    const [placeholder] = PLACEHOLDER.exec(JSON.stringify([heard, pause?.shown])) ?? []
    if (placeholder) yield `turn ${id} was shown ${placeholder}`
  }
}
