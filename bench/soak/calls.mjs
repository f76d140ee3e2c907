// Many calls in flight through every built-in, with provider faults, aborts, abandoned streams and hooks that throw.

import { getEventListeners } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import * as hookline from 'hookline'
import { seeded } from '../../__test__/support/random.mjs'
import { runningTasks } from '../../dist/core.cjs'
import { PlannedError, soakTools } from './tools.mjs'

const PRINCIPALS = 200
/** The guardrail blocks the first in questions, and the second in replies. */
const [UNASKABLE, UNSAYABLE] = ['unaskable', 'unsayable']
const HANG_MS = 120_000

/** The provider, which is also the witness: it sees every attempt, and so whether a limit was exceeded. */
function witness(random, tools) {
  const seen = { attempts: 0, open: 0, mostOpen: 0, mostInAMinute: 0, masked: 0, leaked: 0, unaskable: 0 }
  /** The times of the attempts of the principal with the tightest limit. */
  const greedy = []
  async function* stream({ messages }, { principal, signal }) {
    seen.attempts++
    seen.mostOpen = Math.max(seen.mostOpen, ++seen.open)
    if (principal === 'greedy') {
      greedy.push(Date.now())
      while (greedy[0] <= Date.now() - 59_900) greedy.shift()
      seen.mostInAMinute = Math.max(seen.mostInAMinute, greedy.length)
    }
    const question = messages.findLast(({ role }) => role === 'user').content
    if (question.includes(UNASKABLE)) seen.unaskable++
    if (question.includes(' from ')) seen.masked++
    if (messages.some(({ content }) => content.includes('@example.com'))) seen.leaked++
    let isOpen = true
    const close = () => {
      seen.open -= Number(isOpen)
      isOpen = false
    }
    signal?.addEventListener('abort', close)
    try {
      if (random.chance(0.0005)) await sleep(HANG_MS, undefined, { signal })
      for (const content of [`${principal}: `, question]) {
        await sleep(random.below(20))
        if (random.chance(0.03))
          throw Object.assign(new PlannedError('fault'), { status: random.pick([400, 429, 500, 529]) })
        yield { id: 'r', delta: { content } }
      }
      const toolCalls = messages.at(-1).role === 'user' && random.chance(0.2) ? [tools.anyCall()] : []
      const usage = { promptTokens: 9, completionTokens: 9, totalTokens: 18 }
      if (random.chance(0.99)) yield { id: 'r', delta: { toolCalls }, finishReason: 'stop', usage }
    } finally {
      signal?.removeEventListener('abort', close)
      close()
    }
  }
  async function complete(request, options) {
    const reply = { id: 'r', content: '' }
    for await (const { delta, finishReason, usage } of stream(request, options)) {
      Object.assign(reply, {
        content: reply.content + (delta.content ?? ''),
        toolCalls: delta.toolCalls,
        finishReason,
        usage,
      })
    }
    return reply
  }
  return { seen, provider: { name: 'flaky', stream, complete } }
}

function middlewareFor(random, provider, { maxConcurrent, greedyLimit, timeoutMs }) {
  const sometimesThrow = () => {
    if (random.chance(0.002)) throw new PlannedError('hook')
  }
  const blocking = (word) => (text) => (text.includes(word) ? { block: 'planned' } : undefined)
  const hooks = ['beforeRequest', 'afterResponse', 'onChunk', 'onToolCall', 'onToolResult', 'onError']
  return [
    hookline.createLoggingMiddleware({ logger: { info() {} } }),
    { name: 'flaky', streaming: 'live', ...Object.fromEntries(hooks.map((hook) => [hook, sometimesThrow])) },
    hookline.createSpendMiddleware({ prices: { inputPerMillion: 1, outputPerMillion: 1 } }),
    hookline.createRedactionMiddleware(),
    hookline.guardrail({ input: blocking(UNASKABLE), output: blocking(UNSAYABLE), toolResult() {}, holdChars: 16 }),
    hookline.createContextMiddleware(),
    hookline.createCacheMiddleware({ maxSize: 1000 }),
    hookline.createBudgetMiddleware({ maxTokens: 1e12, per: 'principal', periodMs: 1000 }),
    hookline.createFallbackMiddleware({ providers: [{ ...provider, name: 'spare' }] }),
    hookline.createCircuitBreakerMiddleware({ resetTimeoutMs: 50 }),
    hookline.createRetryMiddleware({ baseDelayMs: 2, maxRetries: 2 }),
    hookline.createRateLimitMiddleware({ maxRequestsPerMinute: greedyLimit, per: 'principal', counts: 'attempts' }),
    hookline.createRateLimitMiddleware({ maxConcurrent, wait: { maxQueue: 100_000 } }),
    hookline.createPoolMiddleware({ providers: [{ provider: { ...provider }, maxTokensPerMinute: 1e12 }] }),
    hookline.loopGuard(),
    hookline.createTimeoutMiddleware({ requestMs: timeoutMs, toolMs: timeoutMs }),
  ]
}

async function residentMb() {
  for (const _ of [1, 2, 3]) {
    globalThis.gc()
    await sleep(50)
  }
  return process.memoryUsage.rss() / 2 ** 20
}

export async function soakCalls({ total, inFlight, maxGrowthMb = Infinity }) {
  const random = seeded(1)
  // The more calls there are in flight, the longer each waits for the event loop.
  const limits = { maxConcurrent: inFlight / 2, greedyLimit: total / 100, timeoutMs: 3000 + 2 * inFlight }
  const tools = soakTools(random, inFlight / 100)
  const { seen, provider } = witness(random, tools)
  const middleware = [...middlewareFor(random, provider, limits), ...tools.middleware]
  const agent = new hookline.Agent({ provider, tools: tools.list, middleware })
  const shared = new AbortController().signal
  const counts = { started: 0, answered: 0, failed: 0, left: 0, dropped: 0, wrong: 0, unexpected: 0 }
  const guarded = { blocked: 0, innocent: 0, passed: 0 }

  async function streamed(prompt, options) {
    const events = agent.stream(prompt, options)
    const quits = random.chance(0.1)
    for (let next = await events.next(); !next.done; next = await events.next()) {
      if (next.value.type === 'done') return next.value.data
      if (!quits) continue
      // A few consumers vanish without ending the stream, and only the garbage collector finds out.
      if (random.chance(0.02)) counts.dropped++
      else await events.return()
      return undefined
    }
    throw new Error('A stream ended without `done`')
  }

  async function call() {
    const principal = random.chance(0.1) ? 'greedy' : `p${random.below(PRINCIPALS)}`
    const number = random.below(random.chance(0.3) ? 3 : 1e9)
    const word = random.chance(0.02) ? ` ${random.pick([UNASKABLE, UNSAYABLE])}` : ''
    const prompt = `question ${number}${number % 10 === 1 ? ` from user${number}@example.com` : ''}${word}`
    const controller = random.chance(0.1) ? new AbortController() : undefined
    const timer = controller && setTimeout(() => controller.abort(new PlannedError('abort')), random.below(200))
    const options = { principal, signal: controller?.signal ?? (random.chance(0.5) ? shared : undefined) }
    try {
      const run = (input, more) =>
        (random.chance(0.4) ? streamed : agent.run.bind(agent))(input, { ...options, ...more })
      const result = await tools.followUp(await run(prompt), principal, run)
      counts[result === undefined ? 'left' : result.content === `${principal}: ${prompt}` ? 'answered' : 'wrong']++
      if (result?.content.includes(UNSAYABLE)) guarded.passed++
    } catch (error) {
      if (error.code === 'BLOCKED') guarded[word ? 'blocked' : 'innocent']++
      const isPlanned =
        error instanceof PlannedError ||
        ['RATE_LIMITED', 'TIMEOUT', 'INCOMPLETE_STREAM', 'INVALID_REPLY', 'CIRCUIT_OPEN', 'BLOCKED'].includes(
          error.code,
        )
      if (counts[isPlanned ? 'failed' : 'unexpected']++ === 0 && !isPlanned) console.error(error)
    }
    clearTimeout(timer)
  }

  async function runUntil(count) {
    const lane = async () => {
      while (counts.started < count) {
        counts.started++
        await call()
      }
    }
    let before
    const hang = setInterval(() => {
      const now = JSON.stringify(counts)
      if (now === before) {
        console.error('Calls hang:', counts)
        process.exit(1)
      }
      before = now
    }, HANG_MS)
    await Promise.all(Array.from({ length: inFlight }, lane))
    clearInterval(hang)
    return residentMb()
  }

  const start = performance.now()
  const warm = await runUntil(total / 4)
  const growthMb = (await runUntil(total)) - warm
  const seconds = (performance.now() - start) / 1000
  const settled = counts.answered + counts.failed + counts.left
  tools.remove()
  const listeners = getEventListeners(shared, 'abort').length
  return [
    [
      settled === total && counts.answered > total / 2,
      `${settled} of ${total} calls settled as planned, and over half must be answered, in ${seconds.toFixed(0)} s: ${JSON.stringify(counts)}`,
    ],
    [counts.wrong === 0, `${counts.wrong} replies reached the wrong principal or question`],
    [seen.masked > 0 && seen.leaked === 0, `${seen.leaked} of ${seen.masked} email addresses reached the provider`],
    [
      guarded.blocked > 0 && guarded.innocent + guarded.passed + seen.unaskable === 0,
      `the guardrail blocked ${guarded.blocked} calls rightly and ${guarded.innocent} wrongly, and missed ${guarded.passed + seen.unaskable}`,
    ],
    ...tools.checks(),
    [
      seen.mostOpen <= limits.maxConcurrent,
      `at most ${seen.mostOpen} attempts at once, of ${limits.maxConcurrent} allowed`,
    ],
    [
      seen.mostInAMinute <= limits.greedyLimit,
      `at most ${seen.mostInAMinute} attempts of one principal in a minute, of ${limits.greedyLimit} allowed`,
    ],
    [
      runningTasks() + seen.open + listeners === 0,
      `left: ${runningTasks()} engine tasks, ${seen.open} attempts, ${listeners} listeners`,
    ],
    [
      growthMb < maxGrowthMb,
      `resident memory grew by ${growthMb.toFixed(1)} MB after the first quarter, from ${warm.toFixed(0)} MB`,
    ],
  ]
}
