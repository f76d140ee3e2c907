import {
  createCacheMiddleware,
  createCircuitBreakerMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
  createTimeoutMiddleware,
  HooklineError,
} from 'hookline'
import { expect, it, vi } from 'vitest'
import { runningTasks } from '../../dist/core.cjs'
import { ask, httpError, reply, sleep, through, useFakeTime } from '../support/calls'
import { seeded } from '../support/random.mjs'

useFakeTime()

/** Each hook leaves its name in the text, so a reply shows whose it is and what it has been through. */
function userMiddleware(name, random) {
  const step = (hook, { metadata: call }, work) => {
    const run = () => {
      if (call.failsAt !== `${hook} ${name}`) return work()
      call.thrown.push(httpError(503))
      throw call.thrown.at(-1)
    }
    call.hooks.push(`${hook} ${name}`)
    return call.hookMs === undefined ? run() : sleep(call.hookMs).then(run)
  }
  const middleware = {
    name,
    streaming: random.pick(['live', 'live', 'live', 'hold']),
    beforeRequest: (context) =>
      step('before', context, () => ({ ...context, ...ask(`${context.messages[0].content} <${name}`) })),
    afterResponse: (response, context) =>
      step('after', context, () => ({ ...response, content: `${response.content} ${name}>` })),
  }
  if (random.chance(0.2)) middleware.wrapRequest = (_, next) => next()
  return middleware
}

function flakyProvider(random, sent) {
  async function* stream({ messages }, { signal, metadata: call, principal }) {
    const attempt = { at: Date.now(), signal, open: true }
    sent.push(attempt)
    try {
      for (const content of [`${principal}: `, messages[0].content]) {
        await sleep(random.below(1500))
        signal?.throwIfAborted()
        if (random.chance(0.15)) {
          call.thrown.push(httpError(random.pick([400, 429, 503])))
          throw call.thrown.at(-1)
        }
        yield { id: 'r', delta: { content } }
      }
      yield { id: 'r', delta: {}, finishReason: 'stop' }
    } finally {
      attempt.open = false
    }
  }
  async function complete(request, options) {
    let content = ''
    for await (const { delta } of stream(request, options)) content += delta.content ?? ''
    return reply(content)
  }
  return { name: 'flaky', stream, complete }
}

async function makeCall(wrapped, call) {
  await sleep(call.startsAt)
  const controller = new AbortController()
  if (call.abortsAfter !== undefined) setTimeout(() => controller.abort(call), call.abortsAfter)
  const options = { signal: controller.signal, principal: call.principal, metadata: call }
  const startedAt = Date.now()
  try {
    if (!call.streams) call.text = (await wrapped.complete(ask(call.prompt), options)).content
    else {
      for await (const { delta } of wrapped.stream(ask(call.prompt), options)) {
        call.text += delta.content ?? ''
        if (call.leavesEarly) return
      }
    }
    call.completed = true
  } catch (error) {
    call.error = error
  } finally {
    call.tookMs = Date.now() - startedAt
  }
}

it.each(Array.from({ length: 10 }, (_, at) => at * 40))(
  'the six guarantees hold over random lists, failures and aborts, from seed %i',
  async (first) => {
    for (let seed = first; seed < first + 40; seed++) {
      const random = seeded(seed)
      const limit = 3 + random.below(10)
      const optional = [
        createCacheMiddleware(),
        createRetryMiddleware({ maxRetries: 2 }),
        createCircuitBreakerMiddleware(),
        createTimeoutMiddleware({ requestMs: 2500 }),
      ]
      const list = random.shuffle([
        ...optional.filter(() => random.chance(0.6)),
        ...[...'abc'].filter(() => random.chance(0.7)).map((name) => userMiddleware(name, random)),
        createRateLimitMiddleware({
          maxRequestsPerMinute: limit,
          maxConcurrent: 2 + random.below(9),
          wait: random.chance(0.5),
        }),
        { name: 'watch', onError: (error, { metadata }) => metadata.shown.push(error) },
      ])
      const names = list.map(({ name }) => name).filter((name) => name.length === 1)
      const allHooks = [...names.map((name) => `before ${name}`), ...names.toReversed().map((name) => `after ${name}`)]
      const isHeld = list.some(({ streaming }) => streaming === 'hold')
      const sent = []
      const wrapped = through(list, flakyProvider(random, sent))
      const calls = Array.from({ length: 16 }, () => ({
        startsAt: random.below(3) * random.below(40_000),
        prompt: random.pick(['p', 'q']),
        principal: random.pick(['ann', 'bob']),
        streams: random.chance(0.5),
        leavesEarly: random.chance(0.15),
        abortsAfter: random.chance(0.25) ? random.below(4000) : undefined,
        hookMs: random.pick([undefined, 0, 700]),
        failsAt: random.chance(0.15) ? random.pick(allHooks) : undefined,
        text: '',
        hooks: [],
        thrown: [],
        shown: [],
      }))
      const ended = Promise.all(calls.map((call) => makeCall(wrapped, call)))
      await vi.runAllTimersAsync()
      await ended

      const where = `seed ${seed}`
      for (const call of calls) {
        // 1. Hooks run once, in the listed order, on a hit too.
        expect(call.hooks, where).toEqual(call.completed ? allHooks : allHooks.slice(0, call.hooks.length))
        // 2 and 5. The reply is this principal's, for the final request. Streamed or cached, no text is doubled.
        const marks = [`${call.principal}: ${call.prompt}`, ...names.map((name) => `<${name}`)]
        if (!call.streams || isHeld) marks.push(...names.toReversed().map((name) => `${name}>`))
        expect(call.text, where).toBe(call.completed ? marks.join(' ') : marks.join(' ').slice(0, call.text.length))
        // 4. onError sees each failure once, and the caller gets the last.
        expect(new Set(call.shown).size, where).toBe(call.shown.length)
        if (call.completed || (call.error && call.error !== call)) {
          expect(
            call.thrown.filter((error) => !call.shown.includes(error)),
            where,
          ).toEqual([])
          if (call.error) expect(call.error, where).toBe(call.shown.at(-1))
          if (call.error instanceof HooklineError)
            expect(['RATE_LIMITED', 'CIRCUIT_OPEN', 'TIMEOUT'], where).toContain(call.error.code)
        }
        // 6. An abort ends the call at once.
        expect(call.tookMs, where).toBeLessThanOrEqual(call.abortsAfter ?? Infinity)
      }
      // 3. No order exceeds the limit.
      for (const { at } of sent)
        expect(sent.filter((each) => each.at >= at && each.at < at + 60_000).length, where).toBeLessThanOrEqual(limit)
      // 6. Nothing is left running.
      expect([sent.filter(({ open }) => open).length, runningTasks()], where).toEqual([0, 0])
    }
  },
)
