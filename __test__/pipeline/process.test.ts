import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { describe, expect, it } from 'vitest'

const PRELUDE = `
  const hookline = require('hookline')
  const { scriptedProvider } = require('hookline/testing')
  const request = { messages: [{ role: 'user', content: 'Hello' }] }
  const through = (list, replies) => hookline.composeMiddleware(list).wrap(scriptedProvider(replies))
  async function collectGarbage(until) {
    while (!(await until())) {
      gc()
      await new Promise(setImmediate)
    }
  }`

/** Runs a program in a process that has to end by itself, and gives what it printed. */
async function output(program) {
  const source = `${PRELUDE}; (async () => { ${program} })()`
  return (
    await promisify(execFile)(process.execPath, ['--expose-gc', '--eval', source], { timeout: 30_000 })
  ).stdout.trim()
}

describe('a process', () => {
  it('ends by itself although policies with long periods and callbacks have been used', async () => {
    const printed = await output(`
      const hour = 3_600_000
      const model = through([
        hookline.createCacheMiddleware({ ttlMs: hour, keyFn: () => 'key' }),
        hookline.createRateLimitMiddleware({ maxRequestsPerMinute: 9, wait: true, onRateLimited() {} }),
        hookline.createRetryMiddleware({ baseDelayMs: 1 }),
        hookline.createTimeoutMiddleware({ requestMs: hour }),
        hookline.createBudgetMiddleware({ maxTokens: 1000, periodMs: hour }),
      ], [new Error('timeout'), 'Hi'])
      console.log((await model.complete(request)).content)`)
    expect(printed).toBe('Hi')
  })

  it.runIf(process.platform === 'linux')('gains no thread from calls that need no I/O', async () => {
    const printed = await output(`
      await through([hookline.createCacheMiddleware()], ['Hi']).complete(request)
      const { readdirSync, readFileSync } = require('node:fs')
      console.log(readdirSync('/proc/self/task').map((id) => readFileSync('/proc/self/task/' + id + '/comm', 'utf8')).join(''))`)
    expect(printed).not.toMatch(/hookline|tokio/)
  })

  it('takes back the permit of a stream or manual call that its caller forgot', async () => {
    const printed = await output(`
      const pipeline = hookline.composeMiddleware([hookline.createRateLimitMiddleware({ maxConcurrent: 1 })])
      const isFree = () => through([pipeline], ['Hi']).complete(request).then(() => true, () => false)
      const forgetters = [
        async () => void (await through([pipeline], ['a b c']).stream(request).next()),
        async () => void (await pipeline.runBeforeRequest({ ...request, tools: [], metadata: {}, request })),
      ]
      for (const forget of forgetters) {
        await forget()
        console.log(await isFree())
        await collectGarbage(isFree)
      }`)
    expect(printed).toMatch(/^false\s+false$/)
  })

  it('keeps nothing of a stream that was left, or of a manual call that has ended', async () => {
    const printed = await output(`
      const pipeline = hookline.composeMiddleware([hookline.createRateLimitMiddleware({ maxConcurrent: 1 })])
      async function use() {
        const stream = through([pipeline], ['a b c']).stream(request)
        for await (const _ of stream) break
        const context = await pipeline.runBeforeRequest({ ...request, tools: [], metadata: {}, request })
        await pipeline.runAfterResponse({ id: 'r', content: 'Hi', finishReason: 'stop' }, context)
        return [stream, context].map((each) => new WeakRef(each))
      }
      const refs = await use()
      // A reference that has been looked at stays alive until the next turn of the event loop.
      await collectGarbage(() => new Promise((resolve) => {
        const isGone = refs.every((ref) => ref.deref() === undefined)
        setImmediate(resolve, isGone)
      }))
      console.log('collected')`)
    expect(printed).toBe('collected')
  })

  it('can load the package a second time, as test runners do', async () => {
    const printed = await output(`
      for (const path of Object.keys(require.cache)) delete require.cache[path]
      const calls = [hookline, require('hookline')].flatMap(({ composeMiddleware, createRateLimitMiddleware }) => {
        const limit = createRateLimitMiddleware({ maxConcurrent: 1, wait: true })
        const model = composeMiddleware([limit]).wrap(scriptedProvider(['a', 'b']))
        return [model.complete(request), model.complete(request)]
      })
      console.log((await Promise.all(calls)).map(({ content }) => content).join(''))`)
    expect(printed).toBe('abab')
  })
})

// In a process of its own, because Rust writes the panic to stderr.
it('turns a panic in the engine into an error, and releases what the call held', async () => {
  // No public input is known to cause one, so the driver is made to break its contract with the engine.
  const printed = await output(`
    const { ModelCall, Plan, runningTasks, settingFor } = require('./dist/core.cjs')
    class Broken extends ModelCall {
      raise() {}
    }
    const limit = hookline.createRateLimitMiddleware({ maxConcurrent: 1 })
    const plan = new Plan('test', [limit, hookline.createTimeoutMiddleware({ requestMs: 1 })])
    const silent = scriptedProvider([() => new Promise(() => {})])
    const error = await new Broken(settingFor(plan, silent, request, {})).run().catch((thrown) => thrown)
    const running = runningTasks()
    const { content } = await through([limit], ['Hi']).complete(request)
    console.log(JSON.stringify([error instanceof hookline.HooklineError, error.code, running, content]))`)
  expect(JSON.parse(printed)).toEqual([true, 'INTERNAL', 0, 'Hi'])
})
