// Times hookline beside a peer, in one process and in alternating rounds, and prints the ratio.

const ROUNDS = 7

async function time(work, count) {
  const start = performance.now()
  for (let done = 0; done < count; done++) await work()
  return ((performance.now() - start) * 1000) / count
}

/** Microseconds a call for each function: the best of its rounds, after a warm-up that also sizes the rounds. */
export async function measure(works, { roundMs = 60, rounds = ROUNDS, warmUpRounds = 2 } = {}) {
  const counts = []
  for (const work of works) {
    let count = 1
    let each = await time(work, count)
    for (; each * count < roundMs * 1000; each = await time(work, count)) count *= 2
    // Large libraries reach their speed only after thousands of calls.
    for (let round = 0; round < warmUpRounds; round++) each = await time(work, Math.ceil((roundMs * 1000) / each))
    counts.push(Math.ceil((roundMs * 1000) / each))
  }
  const best = works.map(() => Infinity)
  for (let round = 0; round < rounds; round++) {
    for (const [at, work] of works.entries()) {
      // Lets timers and finalizers run between rounds.
      await new Promise(setImmediate)
      best[at] = Math.min(best[at], await time(work, counts[at]))
    }
  }
  return best
}

export function formatMicros(micros) {
  return micros >= 1000 ? `${(micros / 1000).toPrecision(3)} ms` : `${micros.toPrecision(3)} µs`
}

/** Prints one row. `ours` and `theirs` are microseconds; `target` is the ratio aimed at, if there is one. */
export function report({ work, ours, peer, theirs, target }) {
  const ratio = theirs / ours
  const verdict = target === undefined ? '' : `${target}x ${ratio >= target ? 'met' : 'MISSED'}`
  console.log(
    `| ${work} | ${formatMicros(ours)} | ${peer} | ${formatMicros(theirs)} | ${ratio.toFixed(2)}x | ${verdict} |`,
  )
}

/** Prints a figure that has no peer. */
export function note(work, figure) {
  console.log(`| ${work} | ${figure} | | | | |`)
}

/** Times `ours` beside each of `peers` (functions by name), and reports it against the fastest. */
export async function compare({ work, ours, peers, target, ...settings }) {
  const [own, ...others] = await measure([ours, ...Object.values(peers)], settings)
  const theirs = Math.min(...others)
  report({ work, ours: own, peer: Object.keys(peers)[others.indexOf(theirs)], theirs, target })
}

const WORDS = 'the of model agent request limit answer tool weather invoice refund, quickly. Paris 42 between'.split(
  ' ',
)

/** `count` messages of `length` characters that end with the user's. The same seed gives the same text. */
export function conversation(count, { length = 500, seed = 1, words = WORDS } = {}) {
  let state = seed
  return Array.from({ length: count }, (_, at) => {
    let text = ''
    while (text.length < length) {
      state = (Math.imul(state, 1103515245) + 12345) >>> 0
      text += `${words[(state >>> 16) % words.length]} `
    }
    // Parsed, so that the text is flat, as it is when it comes from a socket or a database.
    return JSON.parse(JSON.stringify({ role: (count - at) % 2 ? 'user' : 'assistant', content: text.slice(0, length) }))
  })
}

export const SIZES = [2, 20, 200, 2000]

export const CHINESE = '模型 请求 限制 回答 工具 天气， 发票 退款。 巴黎 之间'.split(' ')
