import { AFTERTHOUGHT } from '../caller.mjs'

/** @param {string} text @param {string} kind The stamps that are whole, which the last of a cut stream may not be. */
const stampsIn = (text, kind) => Array.from(text.matchAll(new RegExp(`${kind}-(\\w+)(?=\\W)`, 'g')), ([, id]) => id)

/**
 * No reply, result or pause went to another caller, and each reply answers the request as its caller made it.
 *
 * @param {import('../types.js').History} history
 */
export function* isolation({ turns, attempts, runs, turnOf }) {
  for (const turn of turns) {
    const sent = attempts.filter((attempt) => attempt.turn === turn.id).map(({ body }) => body)
    const isNew = (kind) => (id) => !stampsIn(turn.resumes?.saved ?? '', kind).includes(id)
    // An agent's later calls may start after the change, and are then keyed with it.
    if (
      attempts.some(
        ({ turn: id, provider, step, body }) =>
          id === turn.id && provider !== 'helper' && step === 0 && body.includes(AFTERTHOUGHT) && !turn.resumes,
      )
    ) {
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
