import { groupsOf, itemsOf } from '../attempts.mjs'
import { guards, isSameCall } from '../middleware/approval.mjs'

/**
 * An approved call ran at most once, as it was shown, and an unapproved or forbidden one never.
 *
 * @param {import('../types.js').History} history
 */
export function* approval({ world, runs, turns, turnOf }) {
  if (itemsOf(world, 'accessControl').length > 0) {
    for (const { name, turn } of runs) if (name === 'wipe') yield `wipe is forbidden, and ran for turn ${turn}`
  }
  const items = itemsOf(world, 'toolApproval')
  const guarded = runs.filter((run) => items.some((item) => guards(item, world, run, turnOf(run))))
  const byStaff = items.some(({ approver }) => approver === 'staff')
  for (const run of guarded) {
    const { caller, principal } = turnOf(run)
    const answers = turns.filter(
      (turn) =>
        turn.caller === caller &&
        turn.at <= run.at &&
        turn.resumes?.misuse !== 'otherPrincipal' &&
        turn.resumes?.shown.some((call) => isSameCall(run, call)),
    )
    const yes = answers.find(({ resumes }) => resumes.approved && !(byStaff && resumes.misuse))
    const isFinalNo = ({ resumes, error, endedAt }) =>
      !resumes.approved && !resumes.misuse && !error && endedAt < yes.at
    if (!yes) yield `${run.name} ran for turn ${run.turn} without a yes to those arguments`
    else if (principal !== yes.principal) yield `${run.name} ran for turn ${run.turn}, under another principal`
    else if (answers.some(isFinalNo)) yield `${run.name} ran for turn ${run.turn} after a denial`
  }
  for (const [run, ...repeats] of groupsOf(guarded, (run) => `${turnOf(run).caller} ${run.arguments.order}`)) {
    if (repeats.length > 0)
      yield `${run.name} ran ${repeats.length + 1} times on one approval, first for turn ${run.turn}`
  }
}
