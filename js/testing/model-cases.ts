/** What must hold of any model call, streamed or not. */

import assert from 'node:assert/strict'
import {
  createBudgetMiddleware,
  createCacheMiddleware,
  createFallbackMiddleware,
  createRateLimitMiddleware,
  createRedactionMiddleware,
  createRetryMiddleware,
  createTimeoutMiddleware,
  type Middleware,
  withPrincipal,
} from '../index.js'
import { type Cases, errorsOf, failsWith, gate, hanging, USUAL_TEXT } from './scene.js'
import { scriptedProvider } from './scripted.js'

const EMAIL = 'ada@example.com'

export const HOOKS: Cases = {
  async 'hooks see the prompt and the reply, with its usage'(scene) {
    const seen: unknown[] = []
    const watcher: Middleware = {
      name: 'watcher',
      streaming: 'live',
      beforeRequest: ({ messages }) => void seen.push(...messages.map(({ role, content }) => [role, content])),
      afterResponse: ({ content, finishReason, usage }) => void seen.push([content, finishReason, usage?.totalTokens]),
    }
    await scene.connect([watcher])()
    assert.deepEqual(seen, [
      ['user', 'Hello'],
      [USUAL_TEXT, 'stop', 15],
    ])
  },
  async 'what hooks change reaches the model and the caller'(scene) {
    const editor: Middleware = {
      name: 'editor',
      streaming: 'hold',
      beforeRequest(context) {
        context.systemPrompt = 'Speak French.'
        for (const message of context.messages) message.content = 'Bonjour'
      },
      afterResponse: (reply) => ({ ...reply, content: 'Withheld.' }),
    }
    assert.equal((await scene.connect([editor])()).text, 'Withheld.')
    assert.deepEqual(
      scene.sent
        .join()
        .match(/Speak French|Bonjour|Hello/g)
        ?.sort(),
      ['Bonjour', 'Speak French'],
    )
    assert.equal(scene.streamed.join(''), scene.stream ? 'Withheld.' : '')
  },
  async 'a layer can answer in place of the model'(scene) {
    const canned: Middleware = {
      name: 'canned',
      streaming: 'hold',
      wrapRequest: () => ({ id: 'canned', content: 'Closed.', finishReason: 'stop' }),
    }
    assert.equal((await scene.connect([canned])()).text, 'Closed.')
    assert.deepEqual([scene.streamed, scene.sent], [scene.stream ? ['Closed.'] : [], []])
  },
  async "a hook's error reaches the caller"(scene) {
    const error = new Error('Not today')
    const errors = await errorsOf(scene.connect([{ name: 'refusing', beforeRequest: () => Promise.reject(error) }])())
    assert.ok(errors.includes(error), `The run failed with ${errors[0]}`)
    assert.deepEqual(scene.sent, [])
  },
}

export const CACHE: Cases = {
  async 'the same prompt is answered from the cache, and another is not'(scene) {
    scene.script = ['One.', 'Two.']
    const run = scene.connect([createCacheMiddleware()])
    const texts = [(await run()).text, (await run({ prompt: 'Goodbye' })).text, (await run()).text]
    assert.deepEqual(texts, ['One.', 'Two.', 'One.'])
    assert.equal(scene.streamed.join(''), scene.stream ? 'One.Two.One.' : '')
  },
  async 'identical calls in flight share one request'(scene) {
    let calls = 0
    const { opened, open } = gate()
    const counter: Middleware = { name: 'counter', beforeRequest: () => void (++calls === 2 && setImmediate(open)) }
    scene.script = [() => opened.then(() => 'One for all.')]
    const run = scene.connect([counter, createCacheMiddleware()])
    for (const { text } of await Promise.all([run(), run()])) assert.equal(text, 'One for all.')
    assert.equal(scene.sent.length, 1)
  },
}

export const LIMITS: Cases = {
  async 'a rate limit refuses, and the framework does not try again'(scene) {
    const run = scene.connect([createRateLimitMiddleware({ maxRequestsPerMinute: 1 })])
    await run()
    await failsWith(run(), 'RATE_LIMITED')
    assert.equal(scene.sent.length, 1)
  },
  async "a budget is charged with the provider's usage"(scene) {
    scene.script = [{ text: ['Dear.'], usage: { promptTokens: 90_000, completionTokens: 20_000 } }]
    const run = scene.connect([createBudgetMiddleware({ maxTokens: 100_000 })])
    await run()
    await failsWith(run(), 'BUDGET_EXCEEDED')
  },
  async 'a timeout ends the request'(scene) {
    const { line, ended } = hanging()
    scene.script = [line]
    await failsWith(scene.connect([createTimeoutMiddleware({ requestMs: 100 })])(), 'TIMEOUT')
    if (scene.sent.length > 0) await ended
  },
}

export const REDACTION: Cases = {
  async 'the model gets a placeholder, and the caller the value'(scene) {
    scene.otherwise = (sent) => {
      const placeholder = /\[EMAIL_[a-z]+\]/.exec(sent)?.[0] ?? ''
      return { text: ['Sent to ', placeholder.slice(0, 5), placeholder.slice(5)] }
    }
    const { text } = await scene.connect([createRedactionMiddleware()])({ prompt: `I am ${EMAIL}` })
    assert.ok(!scene.sent.join().includes(EMAIL), 'The value was sent')
    assert.deepEqual([text, scene.streamed.join('')], [`Sent to ${EMAIL}`, scene.stream ? text : ''])
  },
}

export const FALLBACK: Cases = {
  async 'another provider answers when the model is down'(scene) {
    scene.otherwise = 500
    const spare = scriptedProvider(['From the spare.'])
    const { text } = await scene.connect([createFallbackMiddleware({ providers: [spare] })])()
    assert.deepEqual([text, scene.streamed.join('')], ['From the spare.', scene.stream ? text : ''])
    assert.equal(spare.requests[0]?.messages.at(-1)?.content, 'Hello')
  },
  async 'a transient failure is retried first'(scene) {
    scene.script = [503, 429, 'At last.']
    const fallback = createFallbackMiddleware({ providers: [scriptedProvider([])] })
    assert.equal((await scene.connect([fallback, createRetryMiddleware({ baseDelayMs: 0 })])()).text, 'At last.')
  },
}

export const RETRY: Cases = {
  async 'a dead provider gets maxRetries + 1 requests'(scene) {
    scene.otherwise = 500
    await errorsOf(scene.connect([createRetryMiddleware({ maxRetries: 3, baseDelayMs: 0 })])())
    assert.equal(scene.sent.length, 4)
  },
}

export const ABORT: Cases = {
  async 'abort ends the request, and frees its slot'(scene) {
    const { line, arrived, ended } = hanging()
    scene.script = [line]
    const controller = new AbortController()
    const limiter = createRateLimitMiddleware({ maxRequestsPerMinute: 9, maxConcurrent: 1 })
    const run = scene.connect([createCacheMiddleware(), limiter])
    const failed = errorsOf(run({ signal: controller.signal }))
    await Promise.race([arrived, failed.then(([error]) => Promise.reject(error))])
    controller.abort()
    await Promise.all([failed, ended])
    assert.equal((await run()).text, USUAL_TEXT)
  },
  async 'abort ends a backoff'(scene) {
    scene.script = [500]
    const controller = new AbortController()
    const onRetry = (): void => void setImmediate(() => controller.abort())
    const retry = createRetryMiddleware({ baseDelayMs: 600_000, maxDelayMs: 600_000, onRetry })
    await errorsOf(scene.connect([retry])({ signal: controller.signal }))
    assert.equal(scene.sent.length, 1)
  },
}

export const PRINCIPAL: Cases = {
  async 'principals share no cache entries, however they are named'(scene) {
    const run = scene.connect([createCacheMiddleware()])
    await run({ principal: 'ada' })
    await withPrincipal('ada', run)
    await withPrincipal('bob', run)
    await withPrincipal('ada', () => run({ principal: 'bob' }))
    assert.equal(scene.sent.length, 2)
    assert.doesNotMatch(scene.sent.join(), /\bada\b/)
  },
  async 'a per-principal limit refuses a call that has none'(scene) {
    const run = scene.connect([createRateLimitMiddleware({ maxRequestsPerMinute: 1, per: 'principal' })])
    await failsWith(run(), 'PRINCIPAL_REQUIRED')
    await run({ principal: 'ada' })
    await run({ principal: 'bob' })
    await failsWith(run({ principal: 'ada' }), 'RATE_LIMITED')
    assert.equal(scene.sent.length, 2)
  },
}

export const STREAMING: Cases = {
  async 'text arrives while the provider is still sending'(scene) {
    const { opened, open } = gate()
    scene.script = [{ text: ['One ', 'two ', 'three'], pause: opened }]
    function onText(text: string): void {
      scene.streamed.push(text)
      open()
    }
    const watcher: Middleware = { name: 'watcher', streaming: 'live', afterResponse: (reply) => structuredClone(reply) }
    await scene.connect([watcher, createCacheMiddleware()])({ onText })
    assert.deepEqual(scene.streamed, ['One ', 'two ', 'three'])
  },
  async 'a reader who gives up frees the slot'(scene) {
    scene.script = [{ text: Array.from({ length: 100 }, () => 'word ') }]
    const run = scene.connect([createRateLimitMiddleware({ maxRequestsPerMinute: 9, maxConcurrent: 1, wait: true })])
    await Promise.allSettled([run({ onText: () => assert.fail('The reader gives up') })])
    assert.equal((await run()).text, USUAL_TEXT)
  },
  async 'what onChunk hides reaches the caller by no way'(scene) {
    scene.script = [{ text: ['The ', 'secret', ' is out.'] }]
    const masking: Middleware = {
      name: 'masking',
      onChunk: (chunk) => ({
        ...chunk,
        delta: { ...chunk.delta, content: chunk.delta.content?.replace('secret', '*') },
      }),
    }
    const { text } = await scene.connect([masking])()
    assert.deepEqual([text, scene.streamed.join('')], ['The * is out.', 'The * is out.'])
  },
  async 'a held stream that a hook refuses lets nothing out'(scene) {
    const error = new Error('Refused')
    const run = scene.connect([{ name: 'guard', streaming: 'hold', afterResponse: () => Promise.reject(error) }])
    assert.ok((await errorsOf(run())).includes(error), "The caller did not get the hook's error")
    assert.deepEqual(scene.streamed, [])
  },
}
