import { itemsOf } from '../attempts.mjs'
import { AFTERTHOUGHT } from '../caller.mjs'

/** @param {string} text @param {string} kind The stamps that are whole, which the last of a cut stream may not be. */
const stampsIn = (text, kind) => Array.from(text.matchAll(new RegExp(`${kind}-(\\w+)(?=\\W)`, 'g')), ([, id]) => id)

/**
 * No reply, result or pause went to another caller, and each reply answers the request as its caller made it.
 *
 * @param {import('../types.js').History} history
 */
export function* isolation({ world, turns, attempts, runs, turnOf }) {
  // A call that is keyed after the change may have it: an agent's later one, or a manual one behind a slow hook.
  // A manual call that nothing keys gives the app its own messages back.
  const isKeyed = itemsOf(world, 'cache').length > 0 && !world.list.some(({ delayMs }) => delayMs > 0)
  const isFirstCallKeyedAtOnce = world.door !== 'manual' || isKeyed
  for (const turn of turns) {
    const own = attempts.filter((attempt) => attempt.turn === turn.id)
    const sent = own.map(({ body }) => body)
    const isNew = (kind) => (id) => !stampsIn(turn.resumes?.saved ?? '', kind).includes(id)
    const first = turn.resumes ? [] : own.filter(({ provider, step }) => provider !== 'helper' && step === 0)
    // A manual retry is a new call, from the app's own messages.
    if (world.door === 'manual') first.splice(1)
    if (isFirstCallKeyedAtOnce && first.some(({ body }) => body.includes(AFTERTHOUGHT))) {
      yield `turn ${turn.id} sent what its caller added after the call`
    }

    for (const id of stampsIn(turn.heard, 'reply').filter(isNew('reply'))) {
      const attempt = attempts.find((each) => each.id === Number(id))
      const isAltered =
        attempt.body.includes(AFTERTHOUGHT) && turn.manner !== 'mutates' && turnOf(attempt).caller !== turn.caller
      if (attempt.principal !== turn.principal || attempt.topic !== turn.topic || isAltered)
        yield `turn ${turn.id} got the reply to attempt ${id}`
    }
    for (const text of [turn.heard, ...sent]) {
      for (const id of stampsIn(text, 'receipt').filter(isNew('receipt'))) {
        const { caller, principal } = turnOf(runs.find((run) => run.id === Number(id)))
        if (caller !== turn.caller || principal !== turn.principal) yield `turn ${turn.id} got the result of run ${id}`
      }
      for (const owner of stampsIn(text, 'notes-of').filter(isNew('notes-of'))) {
        if (owner !== turn.principal) yield `turn ${turn.id} got the notes of ${owner}`
      }
    }
  }
}
