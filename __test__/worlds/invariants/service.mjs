/** @import { History, Holdup, Turn } from '../types.js' */

import { callsOf, isTroubled, itemsOf, ownAttempts } from '../attempts.mjs'
import { isSameCall } from '../middleware/approval.mjs'
import { sharedWith } from '../middleware/cache.mjs'
import { KINDS } from '../middleware/index.mjs'
import { LAST_WORD } from '../vendor/model.mjs'

/** The longest that a question may take to reach the vendor or the cache, unless something explains it. */
const PATIENCE_MS = 900

/** @param {Holdup} holdup @param {History} history @param {string} [code] Asks only those that refuse with it. */
const isExplained = (holdup, history, code) =>
  history.world.list.some((item) => {
    const { codes = [], explains } = KINDS[item.kind]
    return (code === undefined || codes.includes(code)) && explains?.(item, holdup, history)
  })

/** Whether an answer has a right to be heeded: it is the caller's own, and none of theirs contradicts it. */
const isSound = (/** @type {Turn} */ { caller, resumes }, /** @type {History} */ { world }) =>
  !resumes.misuse && world.callers[caller].answers.every(({ approved }) => approved === resumes.approved)

/** Says why a turn should not have failed. @param {Turn} turn @param {History} history */
function faultIn(turn, history) {
  const { code, message = 'it got only part of its answer' } = turn.error ?? {}
  const holdup = { turn, at: turn.endedAt, refused: true }
  if (Object.values(KINDS).some(({ codes }) => codes?.includes(code))) {
    return isExplained(holdup, history, code) ? undefined : `was refused without cause: ${code} ${message}`
  }
  const hasCache = itemsOf(history.world, 'cache').length > 0
  const arrival = { turn, at: turn.at, refused: true }
  const hasNoRoom = ['RATE_LIMITED', 'BUDGET_EXCEEDED'].some((refusal) => isExplained(arrival, history, refusal))
  if (hasCache && sharedWith(turn, history, hasNoRoom).some(isTroubled)) return undefined
  const call = callsOf(ownAttempts(history).filter((attempt) => attempt.turn === turn.id)).at(-1)
  const last = call?.at(-1)
  if (!last || !isTroubled(last)) return `failed with a healthy provider: ${code} ${message}`
  // A reply that has content, or that the app fetched itself, is passed on even if its finish reason is 'error'.
  const isPassedOn = last.trouble === 'errorFinish' && (last.completionTokens > 0 || history.world.door === 'manual')
  const hasGoneOut = isPassedOn || (last.stream && last.completionTokens > 0)
  const owing = history.world.list.find((item) => KINDS[item.kind].owesAttempt?.(item, call, history))
  if (owing && !hasGoneOut && !isExplained(holdup, history)) return `got no help from ${owing.kind}: ${last.trouble}`
}

/** Says what is missing from a turn that ended well. @param {Turn} turn @param {History} history */
function gapIn({ caller, heard, resumes }, { attempts, runs, turns, turnOf }) {
  const replies = attempts.filter((attempt) => heard.includes(`reply-${attempt.id} `))
  if (new Set(replies.map(({ step }) => step)).size < replies.length) return 'got two replies to one request'
  // A yes that was cut off may have spent the approval before the tool started.
  const wasCutOff = turns.some((other) => other.caller === caller && other.resumes && other.error?.code === 'GAVE_UP')
  const hasRun = (call) => runs.some((run) => turnOf(run).caller === caller && isSameCall(run, call))
  if (resumes?.approved && !wasCutOff && !resumes.shown.every(hasRun)) return 'approved a call that never ran'
}

/** A healthy caller with a healthy provider was served, whatever the others did. @param {History} history */
export function* service(history) {
  for (const turn of history.turns) {
    if (turn.endedAt === undefined || (turn.resumes && !isSound(turn, history))) continue

    const at = turn.at + PATIENCE_MS
    const hasStarted = [...history.attempts, ...history.runs].some((event) => event.turn === turn.id && event.at <= at)
    const isWaiting = !turn.resumes && turn.manner !== 'stalls' && turn.endedAt > at && !hasStarted
    if (isWaiting && !isExplained({ turn, at, refused: false }, history))
      yield `turn ${turn.id} was kept waiting without cause`

    if (turn.error?.code === 'GAVE_UP' || (turn.error && turn.manner === 'stalls')) continue
    // A failure can also come as a reply, with the finish reason 'error'.
    const hasFailed = turn.error || !(turn.pause || turn.heard.endsWith(LAST_WORD))
    const fault = hasFailed ? faultIn(turn, history) : gapIn(turn, history)
    if (fault) yield `turn ${turn.id} ${fault}`
  }
}
