import {
  accessControl,
  composeMiddleware,
  createCacheMiddleware,
  createRateLimitMiddleware,
  createRedactionMiddleware,
  createRetryMiddleware,
  createTimeoutMiddleware,
  RateLimitError,
  toolApproval,
} from 'hookline'
import { describe, expect, it, vi } from 'vitest'
import {
  advance,
  ask,
  contextOf,
  failureOf,
  httpError,
  model,
  reply,
  through,
  track,
  useFakeTime,
} from '../support/calls'

useFakeTime()

const prompting = {
  name: 'prompt',
  beforeRequest: (context) => ({ ...context, systemPrompt: context.metadata.prompt }),
}

describe('the manual methods', () => {
  it('report a hit through the metadata of the context passed in', async () => {
    const signed = { name: 'sign', afterResponse: (each) => ({ ...each, content: `${each.content}!` }) }
    const pipeline = composeMiddleware([createCacheMiddleware(), prompting, signed])
    const [first, second] = [1, 2].map(() => contextOf('x', { metadata: { prompt: 'Be brief' } }))
    await pipeline.runBeforeRequest(first)
    expect(first.metadata.__cacheHit).toBeUndefined()
    expect((await pipeline.runAfterResponse(reply('Hi'), first)).content).toBe('Hi!')
    await pipeline.runBeforeRequest(second)
    expect(second.metadata).toMatchObject({ __cacheHit: true, __cachedResponse: reply('Hi', { cached: true }) })
    expect((await pipeline.runAfterResponse(second.metadata.__cachedResponse, second)).content).toBe('Hi!')
  })

  it('key on the request after the hooks, and clear the flags of an earlier hit', async () => {
    const pipeline = composeMiddleware([createCacheMiddleware(), prompting])
    const context = contextOf('x', { metadata: { prompt: 'For Ann' } })
    await pipeline.runAfterResponse(reply(), await pipeline.runBeforeRequest(context))
    expect((await pipeline.runBeforeRequest(context)).metadata.__cacheHit).toBe(true)
    context.metadata.prompt = 'For Bob'
    expect((await pipeline.runBeforeRequest(context)).metadata).toMatchObject({
      __cacheHit: false,
      __cachedResponse: undefined,
    })
  })

  it('match each reply with its own request when calls overlap', async () => {
    const pipeline = composeMiddleware([createCacheMiddleware(), prompting])
    const metadata = {}
    const [a, b] = await Promise.all(['a', 'b'].map((text) => pipeline.runBeforeRequest(contextOf(text, { metadata }))))
    await pipeline.runAfterResponse(reply('A'), a)
    await pipeline.runAfterResponse(reply('B'), b)
    expect((await pipeline.runBeforeRequest(contextOf('a'))).metadata.__cachedResponse.content).toBe('A')
  })

  it('do not store a reply whose request they cannot know', async () => {
    const cache = createCacheMiddleware()
    await composeMiddleware([cache, prompting]).runAfterResponse(reply(), contextOf())
    expect(cache.stats().size).toBe(0)
  })

  it('count both of a context’s lists in the key', async () => {
    const cache = createCacheMiddleware()
    await cache.afterResponse(reply(), contextOf('x', { request: ask('one') }))
    expect((await cache.beforeRequest(contextOf('x', { request: ask('two') }))).metadata.__cacheHit).toBeUndefined()
    expect((await cache.beforeRequest(contextOf('x', { request: ask('one') }))).metadata.__cacheHit).toBe(true)
  })

  it('hold a permit until the caller reports back, either way', async () => {
    const pipeline = composeMiddleware([createRateLimitMiddleware({ maxConcurrent: 1 })])
    const first = await pipeline.runBeforeRequest(contextOf())
    await expect(pipeline.runBeforeRequest(contextOf())).rejects.toBeInstanceOf(RateLimitError)
    await pipeline.runAfterResponse(reply(), first)
    await pipeline.runOnError(new Error('x'), await pipeline.runBeforeRequest(contextOf()))
    await expect(pipeline.runBeforeRequest(contextOf())).resolves.toBeDefined()
  })

  it('wait out a retry’s delay and advise it, and then reject with the error', async () => {
    const pipeline = composeMiddleware([createRetryMiddleware({ maxRetries: 2 })])
    const context = contextOf()
    const error = new Error('Rate limit exceeded')
    for (const count of [1, 2]) {
      await pipeline.runBeforeRequest(context)
      const waiting = track(pipeline.runOnError(error, context))
      await advance(749 * count)
      expect(waiting.status).toBe('pending')
      await advance(251 * count)
      expect([waiting.status, context.metadata]).toEqual(['fulfilled', { __retryCount: count, __shouldRetry: true }])
    }
    expect(await failureOf(pipeline.runOnError(error, context))).toBe(error)
    expect(context.metadata.__shouldRetry).toBe(false)
  })

  it('start counting retries again after a success', async () => {
    const pipeline = composeMiddleware([createRetryMiddleware({ maxRetries: 1, baseDelayMs: 0 })])
    const context = contextOf()
    for (const _ of [1, 2]) {
      await pipeline.runOnError(httpError(503), await pipeline.runBeforeRequest(context))
      await pipeline.runAfterResponse(reply(), await pipeline.runBeforeRequest(context))
      expect(context.metadata).toEqual({ __retryCount: 1, __shouldRetry: false })
    }
  })

  it('redact the context that they return, and restore the reply', async () => {
    const pipeline = composeMiddleware([createRedactionMiddleware()])
    const context = await pipeline.runBeforeRequest(contextOf('ann@example.com', { systemPrompt: 'bob@example.com' }))
    expect(JSON.stringify(context)).not.toContain('@')
    expect((await pipeline.runAfterResponse(reply(context.messages[0].content), context)).content).toBe(
      'ann@example.com',
    )
  })

  it('refuse to pass a tool call that approval or access control would have to stop', async () => {
    for (const restraint of [toolApproval({ approved: [] }), accessControl({ deny: ['*'] })]) {
      const passing = composeMiddleware([restraint]).runOnToolCall({ id: '1', name: 't', arguments: {} }, contextOf())
      await expect(passing).rejects.toThrow(`"${restraint.name}" cannot stop a tool`)
    }
  })

  it('warn of a built-in that needs to call the provider itself', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
    await composeMiddleware([createTimeoutMiddleware({ requestMs: 5 })]).runBeforeRequest(contextOf())
    expect(warn.mock.calls[0][0]).toContain('"timeout"')
    expect(vi.getTimerCount()).toBe(0)
  })
})

describe('a built-in as an ordinary object', () => {
  it('has hooks that work when they are called directly', async () => {
    const { beforeRequest } = createRateLimitMiddleware({ maxRequestsPerMinute: 2 })
    const context = contextOf()
    expect(await beforeRequest(context)).toBe(context)
    await beforeRequest(context)
    await expect(beforeRequest(context)).rejects.toThrow('Rate limit exceeded')
    const error = new Error('Invalid key')
    expect(await failureOf(createRetryMiddleware().onError(error, context))).toBe(error)
  })

  it('keeps working when it is spread', async () => {
    const provider = model()
    const wrapped = through([{ ...createCacheMiddleware(), name: 'mine' }], provider)
    for (const _ of [1, 2]) await wrapped.complete(ask())
    expect(provider.calls).toHaveLength(1)
  })

  it('counts once when a replaced hook calls the original', async () => {
    const limit = createRateLimitMiddleware({ maxRequestsPerMinute: 2 })
    const beforeRequest = vi.fn((context) => limit.beforeRequest(context))
    const wrapped = through([{ ...limit, beforeRequest }], model())
    for (const _ of [1, 2]) await wrapped.complete(ask())
    await expect(wrapped.complete(ask())).rejects.toBeInstanceOf(RateLimitError)
    expect(beforeRequest).toHaveBeenCalled()
  })

  it('applies once when nesting lists it twice', async () => {
    const inner = composeMiddleware([createCacheMiddleware(), createRateLimitMiddleware({ maxConcurrent: 1 })])
    expect((await through([inner, inner], model()).complete(ask('x'))).content).toBe('Re: x')
  })
})

describe('a redacted context whose call has ended', () => {
  const setUp = async (principal) => {
    const pipeline = composeMiddleware([createRedactionMiddleware(), createCacheMiddleware()])
    const context = await pipeline.runBeforeRequest(contextOf('ann@example.com', { principal }))
    await pipeline.runOnError(httpError(503), context)
    return { pipeline, context, echo: reply(context.messages[0].content) }
  }

  it('has its reply restored when it is sent again, and the cache holds the placeholder', async () => {
    const { pipeline, context, echo } = await setUp()
    expect((await pipeline.runAfterResponse(echo, context)).content).toBe('ann@example.com')
    const { metadata } = await pipeline.runBeforeRequest({ ...context, metadata: {} })
    expect(metadata.__cachedResponse.content).toMatch(/^\[EMAIL_/)
  })

  it.each([
    ['ann', /^ann@/],
    ['bob', /^\[EMAIL_/],
  ])('is restored for its own principal alone when %s prepares it again', async (principal, expected) => {
    const { pipeline, context, echo } = await setUp('ann')
    const again = await pipeline.runBeforeRequest(Object.assign(context, { principal }))
    expect((await pipeline.runAfterResponse(echo, again)).content).toMatch(expected)
  })
})
