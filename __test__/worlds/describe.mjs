/** Tells what happened in a world, for whoever has to mend it. @import { Journal, World } from './types.js' */

const brief = (/** @type {string} */ text) => JSON.stringify(text.replace(/(word )+/g, '… '))
const json = (/** @type {unknown} */ value) => JSON.stringify(value).replaceAll('"', '')

/** @param {Journal} journal @returns {[at: number, line: string][]} */
const eventsOf = ({ turns, attempts, runs }) => [
  ...turns.map(({ id, at, caller, principal, topic, manner, ms, asksMeanwhile, stream, process, resumes }) => [
    at,
    `turn ${id}: caller ${caller} as ${principal} ${resumes ? (resumes.approved ? 'approves' : 'denies') : 'asks'} ` +
      json({
        topic,
        manner,
        ...(manner !== 'waits' && (asksMeanwhile ? { asksMeanwhile } : { ms })),
        stream,
        process,
        misuse: resumes?.misuse,
      }),
  ]),
  ...attempts.map(({ id, at, turn, body, principal, topic, ...rest }) => [
    at,
    `attempt ${id} for turn ${turn} ${json(rest)}`,
  ]),
  ...runs.map(({ id, at, turn, name, arguments: args }) => [at, `run ${id} for turn ${turn}: ${name} ${json(args)}`]),
  ...turns.map(({ id, endedAt = Number.POSITIVE_INFINITY, heard, pause, error }) => [
    endedAt,
    `turn ${id} ends: ${brief(heard)} ${json({ pause: pause?.shown, error })}`,
  ]),
]

/** @param {{ world: World, journal: Journal, breaches: { invariant: string, detail: string }[] }} played */
export function describe({ world: { list, callers, topics, ...setting }, journal, breaches }) {
  return [
    json(setting),
    ...list.map((item) => `  ${json(item)}`),
    ...topics.flatMap((topic, index) =>
      callers.some((caller) => caller.topic === index) ? [`  topic ${index} ${json(topic)}`] : [],
    ),
    ...eventsOf(journal)
      .sort(([a], [b]) => a - b)
      .map(([at, line]) => `${String(at).padStart(9)} ${line}`),
    ...breaches.map(({ invariant, detail }) => `  BROKEN ${invariant}: ${detail}`),
  ].join('\n')
}
