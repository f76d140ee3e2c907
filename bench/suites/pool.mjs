// The pool beside LiteLLM's Router. Each contestant is a process with a loopback vendor of its own, and all play the same
// calls at the same time. It mostly waits, for about seven minutes. Without LITELLM_PYTHON, only the quick row runs:
//
//   python3 -m venv /tmp/litellm && /tmp/litellm/bin/pip install litellm==1.115.1
//   LITELLM_PYTHON=/tmp/litellm/bin/python npm run bench -- pool

import { spawn } from 'node:child_process'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { startModelServer } from '../../__test__/support/model-server.mjs'
import { seeded } from '../../__test__/support/random.mjs'
import { conversation, note, report } from '../measure.mjs'

const PYTHON = process.env.LITELLM_PYTHON
const STRATEGIES = ['simple-shuffle', 'usage-based-routing-v2', 'latency-based-routing', 'least-busy']
const REPLY_MS = 300
const KEYS = [0, 1, 2, 3].map((index) => ({ api_key: `key-${index}` }))

const script = (name) => fileURLToPath(new URL(`../pool/${name}`, import.meta.url))
const keyOf = ({ headers }) => Number(headers.authorization.at(-1))
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0)

/** `makeVendor` gives the function that answers once the race has begun. `settings` are LiteLLM's. */
async function enter(job, makeVendor, { name, settings, keys = job.keys }) {
  const server = await startModelServer([], { record: false })
  const [command, file] = settings ? [PYTHON, 'litellm_router.py'] : [process.execPath, 'hookline.mjs']
  const child = spawn(command, [script(file)], { stdio: ['pipe', 'pipe', 'inherit'] })
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]()
  const hear = async () => JSON.parse((await lines.next()).value)
  const whole = { model: 'gpt-4.1', turns: 1, warmUps: 8, inTurn: false, ...job, keys, settings, url: server.openaiURL }
  const warmUp = () => sleep(REPLY_MS, 'Hi')
  server.script([], { fallback: warmUp })
  child.stdin.write(`${JSON.stringify(whole)}\n`)
  await hear()
  return async () => {
    const seen = { throttled: 0, slow: 0, dead: 0 }
    server.script([], { fallback: makeVendor(seen) })
    child.stdin.end('go\n')
    const ends = await hear()
    await server.close()
    const times = ends.map(({ ms }) => ms).sort((one, other) => one - other)
    const [p50, p99] = [0.5, 0.99].map((share) => times[Math.ceil(times.length * share) - 1])
    // On a busy machine calls start late, and the times then say nothing of the routing.
    const lateMs = Math.max(...ends.map((end) => end.lateMs))
    const failed = ends.filter(({ error }) => error !== undefined).length
    return { name, ...seen, p50, p99, lateMs, failed, cached: sum(ends.map(({ cached }) => cached)) }
  }
}

async function race(job, makeVendor, contestants) {
  const starts = []
  for (const each of contestants) if (PYTHON || !each.settings) starts.push(await enter(job, makeVendor, each))
  return Promise.all(starts.map((start) => start()))
}

const litellm = (routing_strategy, settings = {}, suffix = '') => ({
  name: `LiteLLM ${routing_strategy}${suffix}`,
  settings: { routing_strategy, ...settings },
})

/** Single questions that come at random, `perSecond` on average. */
function arrivals(perSecond, seconds) {
  const random = seeded(1)
  const times = Array.from({ length: perSecond * seconds }, () => random.below(seconds * 1000))
  return times.sort((a, b) => a - b).map((atMs, at) => ({ atMs, opening: conversation(1, { length: 80, seed: at }) }))
}

const lateness = (ms) => `; calls started at most ${Math.round(ms)} ms late`

/** The best of those that fail fewest calls. */
const bestOf = (results) => results.toSorted((one, other) => one.failed - other.failed || one.p99 - other.p99)[0]

function compareP99(work, [ours, ...others], lessMs = 0) {
  if (others.length === 0) return
  const { name, p99 } = bestOf(others)
  report({ work, ours: (ours.p99 - lessMs) * 1000, peer: name, theirs: (p99 - lessMs) * 1000, target: 2 })
}

async function unequalQuotas() {
  const perMinute = [30, 60, 90, 120]
  // Vendors refill a quota continuously. Here it holds six seconds' worth, so that a short run can empty it.
  const makeVendor = (seen) => {
    const buckets = perMinute.map((rpm) => ({ limit: rpm / 10, level: rpm / 10, perMs: rpm / 60_000, at: Date.now() }))
    return (request) => {
      const [bucket, now] = [buckets[keyOf(request)], Date.now()]
      const level = Math.min(bucket.limit, bucket.level + (now - bucket.at) * bucket.perMs)
      Object.assign(bucket, { level: level >= 1 ? level - 1 : level, at: now })
      const headers = {
        'x-ratelimit-limit-requests': `${bucket.limit}`,
        'x-ratelimit-remaining-requests': `${Math.floor(bucket.level)}`,
        'x-ratelimit-reset-requests': `${Math.ceil((bucket.limit - bucket.level) / bucket.perMs)}ms`,
      }
      if (level >= 1) return sleep(REPLY_MS, { text: 'Hi', headers })
      seen.throttled++
      const waitMs = Math.ceil((1 - level) / bucket.perMs)
      const hints = { 'retry-after-ms': `${waitMs}`, 'retry-after': `${Math.ceil(waitMs / 1000)}` }
      return { status: 429, error: { code: 'rate_limit_exceeded' }, headers: { ...headers, ...hints } }
    }
  }
  const job = { keys: KEYS.map((key, at) => ({ ...key, rpm: perMinute[at] })), talks: arrivals(4.5, 60) }
  const results = await race(job, makeVendor, [
    { name: 'hookline' },
    { name: 'hookline, not told the quotas', keys: KEYS },
    ...STRATEGIES.map((strategy) => litellm(strategy)),
    litellm('simple-shuffle', { disable_cooldowns: true }, ', no cooldowns'),
  ])
  for (const { name, failed, throttled, p50, p99, lateMs } of results) {
    const [usual, worst] = [p50, p99].map((ms) => Math.round(ms - REPLY_MS))
    note(
      `unequal quotas: ${name}`,
      `${failed} failed, ${throttled} 429s, added p50 ${usual} ms, p99 ${worst} ms${lateness(lateMs)}`,
    )
  }
  compareP99('unequal quotas: p99 of added delay', results.toSpliced(1, 1), REPLY_MS)
}

async function sickKeys() {
  const makeVendor = (seen) => {
    const sickAt = Date.now() + 20_000
    return (request) => {
      const ailment = Date.now() < sickAt ? undefined : ['dead', 'slow'][keyOf(request)]
      if (ailment) seen[ailment]++
      return ailment === 'dead' ? { status: 503 } : sleep(ailment ? 10 * REPLY_MS : REPLY_MS, 'Hi')
    }
  }
  const results = await race({ keys: KEYS, talks: arrivals(4, 150) }, makeVendor, [
    { name: 'hookline' },
    ...STRATEGIES.map((strategy) => litellm(strategy, { allowed_fails: 0, cooldown_time: 30 })),
  ])
  for (const { name, failed, dead, slow, p50, p99, lateMs } of results) {
    const times = `p50 ${Math.round(p50)} ms, p99 ${Math.round(p99)} ms${lateness(lateMs)}`
    note(`sick keys: ${name}`, `${failed} failed, ${dead} to the dead key, ${slow} to the slow one, ${times}`)
  }
  compareP99('one key dies, and one slows tenfold: p99', results)
}

async function promptCache() {
  const system = { role: 'system', content: conversation(1, { length: 2000 })[0].content }
  const talks = Array.from({ length: 200 }, (_, at) => ({
    atMs: 0,
    opening: [system, ...conversation(1, { length: 2000, seed: at + 2 })],
  }))
  const answer = conversation(1, { length: 200 })[0].content
  const [single, ...others] = await race({ keys: KEYS, talks, turns: 20, inTurn: true }, () => answer, [
    { name: 'one key', keys: KEYS.slice(0, 1) },
    { name: 'hookline' },
    litellm('simple-shuffle', { optional_pre_call_checks: ['session_affinity'] }, ', session_affinity'),
  ])
  for (const { name, failed, cached } of others) {
    const share = ((100 * cached) / single.cached).toFixed(1)
    note(`200 conversations: ${name}`, `${failed} failed, ${share}% of one key's ${single.cached} cached tokens`)
  }
}

if (!PYTHON) note('LiteLLM', 'left out: see the top of bench/suites/pool.mjs')
const ROWS = { unequalQuotas, sickKeys, promptCache }
const usual = PYTHON ? Object.keys(ROWS) : ['promptCache']
for (const row of process.argv.length > 2 ? process.argv.slice(2) : usual) await ROWS[row]()
