import { AsyncLocalStorage } from 'node:async_hooks'
import { createBudgetMiddleware, createRateLimitMiddleware, createRetryMiddleware } from 'hookline'
import { describe, expect, it } from 'vitest'
import {
  advance,
  ask,
  failureOf,
  httpError,
  model,
  reply,
  through,
  track,
  untilAborted,
  useFakeTime,
} from '../support/calls'

useFakeTime()

const rebuilt = ({ messages, tools, metadata, request }) => ({ messages, tools, metadata, request })
const hanging = () => model((_, { signal }) => untilAborted(signal))

describe('a principal that a hook has named', () => {
  const signIn = { name: 'sign-in', beforeRequest: (context) => ({ ...context, principal: 'ann' }) }

  it.each([
    ['a hook', { beforeRequest: rebuilt }],
    ['an async hook', { beforeRequest: async (context) => rebuilt(context) }],
    ['a layer', { wrapRequest: (context, next) => next(rebuilt(context)) }],
  ])('survives %s that builds a context without it', async (_, hooks) => {
    const provider = model()
    await through([signIn, { name: 'rebuild', ...hooks }], provider).complete(ask())
    expect(provider.calls[0].options.principal).toBe('ann')
  })
})

describe('a call', () => {
  it('keeps its async context when it starts just as a woken call is aborted', async () => {
    const storage = new AsyncLocalStorage()
    const queued = through([createRateLimitMiddleware({ maxConcurrent: 1, wait: true })], hanging())
    const controller = new AbortController()
    for (let count = 0; count < 3; count++) track(queued.complete(ask(), { signal: controller.signal }))
    await advance()
    storage.run('stranger', () => controller.abort())

    const seen = []
    const provider = model(() => {
      seen.push(storage.getStore())
      return Promise.reject(httpError(503))
    })
    const retried = through([createRetryMiddleware({ maxRetries: 1 })], provider)
    storage.run('own', () => track(retried.complete(ask())))
    await storage.run('own', advance, 1000)
    expect(seen).toEqual(['own', 'own'])
  })

  it('is aborted by a hook’s signal although a layer gives the attempt another', async () => {
    const controller = new AbortController()
    const provider = hanging()
    const signals = {
      name: 'signals',
      beforeRequest: (context) => ({ ...context, signal: controller.signal }),
      wrapRequest: (context, next) => next({ ...context, signal: new AbortController().signal }),
    }
    const call = failureOf(through([signals], provider).complete(ask()))
    await advance()
    controller.abort('enough')
    expect(await call).toBe('enough')
    expect(provider.calls[0].options.signal.reason).toBe('enough')
  })

  it('shows onError each attempt of a layer, although they throw one object', async () => {
    const error = httpError(500)
    const seen = []
    const twice = {
      name: 'twice',
      wrapRequest: (_, next) => next().catch(() => next()),
      onError: (each) => seen.push(each),
    }
    await failureOf(
      through(
        [twice],
        model(() => Promise.reject(error)),
      ).complete(ask()),
    )
    expect(seen).toEqual([error, error])
  })

  it('names a wrong signal or list of tools', async () => {
    const careless = { name: 'careless', beforeRequest: (context) => ({ ...context, signal: new AbortController() }) }
    await expect(through([careless], model()).complete(ask())).rejects.toThrow(/"careless".*`signal` must be/)
    expect(() => through([], model()).stream(ask(), { signal: null })).toThrow('`signal` must be')
    await expect(through([], model()).complete(ask('Hello', { tools: {} }))).rejects.toThrow('`tools` must be an array')
  })

  it('reserves a maxTokens that was given as text', async () => {
    const wrapped = through(
      [createBudgetMiddleware({ maxTokens: 100 })],
      model(() => reply()),
    )
    expect((await failureOf(wrapped.complete(ask('Hello', { maxTokens: '500' })))).code).toBe('BUDGET_EXCEEDED')
  })
})
