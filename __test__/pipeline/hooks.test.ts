import { AsyncLocalStorage } from 'node:async_hooks'
import {
  Agent,
  ConfigurationError,
  composeMiddleware,
  createCacheMiddleware,
  createMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
  defineTool,
  HooklineError,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it } from 'vitest'
import { advance, ask, contextOf, failureOf, httpError, model, reply, through, useFakeTime } from '../support/calls'

const tool = (name) => defineTool({ name, description: name, parameters: { type: 'object' }, execute: () => name })

function recorder(name, log) {
  const note = (hook) => async () => void log.push(`${hook}:${name}`)
  const hooks = ['beforeRequest', 'afterResponse', 'onError', 'onToolCall', 'onToolResult']
  return createMiddleware({ name, ...Object.fromEntries(hooks.map((hook) => [hook, note(hook)])) })
}

describe('order', () => {
  it('runs afterResponse last to first, and the other four first to last', async () => {
    const log = []
    const pipeline = composeMiddleware([recorder('a', log), recorder('b', log)])
    const context = contextOf()
    await pipeline.runBeforeRequest(context)
    await pipeline.runAfterResponse(reply(), context)
    await pipeline.runOnError(new Error('x'), context)
    await pipeline.runOnToolCall({ id: '1', name: 't', arguments: {} }, context)
    await pipeline.runOnToolResult({ toolCallId: '1', result: 1 }, context)
    expect(log.join(' ')).toBe(
      'beforeRequest:a beforeRequest:b afterResponse:b afterResponse:a onError:a onError:b ' +
        'onToolCall:a onToolCall:b onToolResult:a onToolResult:b',
    )
  })

  it('treats a nested pipeline as its members, and leaves the caller’s array alone', async () => {
    const log = []
    const list = Object.freeze([recorder('a', log), composeMiddleware([recorder('b', log), recorder('c', log)])])
    await through(list, model()).complete(ask())
    expect(log.map((entry) => entry.at(-1)).join('')).toBe('abccba')
  })

  it('passes everything through an empty list', async () => {
    const context = contextOf()
    expect(await composeMiddleware([]).runBeforeRequest(context)).toBe(context)
    expect((await through([], model()).complete(ask('x'))).content).toBe('Re: x')
  })

  it('runs ten thousand hooks', async () => {
    let count = 0
    const list = Array.from({ length: 10_000 }, (_, at) => ({ name: `m${at}`, beforeRequest: () => void count++ }))
    await through(list, model()).complete(ask())
    expect(count).toBe(10_000)
  })
})

describe('what hooks see', () => {
  it('keeps `this` for a class instance', async () => {
    class Counter {
      name = 'counter'
      #calls = 0
      afterResponse(response) {
        return { ...response, content: String(++this.#calls) }
      }
    }
    const wrapped = through([createMiddleware(new Counter())], model())
    await wrapped.complete(ask())
    expect((await wrapped.complete(ask())).content).toBe('2')
  })

  it('hands over the caller’s own objects', async () => {
    const metadata = { when: new Date(), map: new Map(), run() {} }
    const own = tool('own')
    const contexts = []
    const request = { messages: [{ role: 'user', content: 'x', metadata }], tools: [own] }
    await through([{ name: 'spy', beforeRequest: (context) => void contexts.push(context) }], model()).complete(
      request,
      {
        metadata,
      },
    )
    const [seen] = contexts
    expect(seen.metadata).toBe(metadata)
    expect(seen.messages[0].metadata).toBe(metadata)
    expect(seen.tools[0]).toBe(own)
  })

  describe('async context', () => {
    useFakeTime()

    it('is the caller’s in every hook, after a queue and a backoff too', async () => {
      const storage = new AsyncLocalStorage()
      const seen = []
      const note = (context) => void seen.push([context.principal, storage.getStore()])
      const provider = model((_, options, number) => {
        note(options)
        if (number <= 2) throw httpError(503)
        return reply()
      })
      const spy = { name: 'spy', onError: (_, context) => note(context), afterResponse: (_, context) => note(context) }
      const limit = createRateLimitMiddleware({ maxConcurrent: 1, wait: true })
      const wrapped = through([spy, limit, createRetryMiddleware()], provider)
      const calls = ['a', 'b', 'c'].map((principal) =>
        storage.run(principal, () => wrapped.complete(ask(), { principal })),
      )
      await advance(5000)
      await Promise.all(calls)
      expect(seen).toHaveLength(10)
      expect(seen.filter(([principal, store]) => principal !== store)).toEqual([])
    })
  })
})

describe('changes to the request', () => {
  const sent = async (beforeRequest, request = ask('x')) => {
    const provider = model()
    await through([{ name: 'edit', beforeRequest }], provider).complete(request)
    return provider.calls[0].request
  }
  const user = (content) => ({ role: 'user', content })

  it('sends a changed system prompt as the first message', async () => {
    const request = { messages: [{ role: 'system', content: 'Old' }, user('x')] }
    const edited = await sent((context) => ({ ...context, systemPrompt: `${context.systemPrompt} and new` }), request)
    expect(edited.messages).toEqual([{ role: 'system', content: 'Old and new' }, user('x')])
    expect((await sent((context) => ({ ...context, systemPrompt: undefined }), request)).messages).toEqual([user('x')])
  })

  it('sends changed tools and settings', async () => {
    const added = tool('added')
    const request = await sent((context) => ({
      ...context,
      tools: [added],
      request: { ...context.request, temperature: 0.5 },
    }))
    expect(request).toMatchObject({ tools: [added], temperature: 0.5 })
  })

  it('sends request.messages if only that changed, and messages if both did', async () => {
    const inRequest = (context) => ({ ...context, request: { ...context.request, messages: [user('request')] } })
    expect((await sent(inRequest)).messages).toEqual([user('request')])
    const both = (context) => ({ ...inRequest(context), messages: [user('direct')] })
    expect((await sent(both)).messages).toEqual([user('direct')])
  })

  it('never lets an edit in place reach the caller’s history', async () => {
    const toolCalls = [{ id: '1', name: 't', arguments: { city: 'Paris' } }]
    const request = { messages: [{ role: 'assistant', content: 'a', toolCalls }], providerOptions: { seed: 1 } }
    const before = structuredClone(request)
    const edited = await sent((context) => {
      context.messages[0].content = 'b'
      context.messages[0].toolCalls[0].arguments.city = 'Rome'
      context.messages.push(user('c'))
      context.request.providerOptions.seed = 2
    }, request)
    expect(edited.messages.map(({ content }) => content)).toEqual(['b', 'c'])
    expect(request).toEqual(before)
  })

  it('treats a long history like a short one', async () => {
    const edits = [
      () => {},
      (context) => void Object.assign(context, { systemPrompt: 'New' }),
      (context) => void Object.assign(context.request, { temperature: 1 }),
      (context) => void Object.assign(context, { messages: [user('direct')] }),
      (context) => void Object.assign(context.request, { messages: [user('request')] }),
      (context) => void Object.assign(context, { request: ask('new request') }),
      (context) => void Object.assign(context.messages[0], { content: 'edited' }),
      (context) => void context.request.messages.unshift(user('added')),
      (context) => ({ ...context, systemPrompt: undefined }),
    ]
    for (const edit of edits) {
      const [short, long] = await Promise.all(
        [5, 500].map(async (length) => {
          const messages = [{ role: 'system', content: 'Old' }, ...Array.from({ length }, () => user('x'))]
          const request = await sent(edit, { messages })
          expect(messages[1]).toEqual(user('x'))
          return { ...request, messages: request.messages.slice(0, 4) }
        }),
      )
      expect(long).toEqual(short)
    }
  })

  it('offers the tools that middleware bring, and refuses two of one name', async () => {
    const provider = model()
    await through([{ name: 'kit', tools: [tool('brought')] }], provider).complete(ask())
    expect(provider.calls[0].request.tools.map(({ name }) => name)).toEqual(['brought'])
    const clash = [1, 2].map((at) => ({ name: `kit${at}`, tools: [tool('same')] }))
    expect(() => composeMiddleware(clash)).toThrow('two tools are named "same"')
  })

  it('keeps the principal when a hook builds a context without it', async () => {
    const provider = model()
    const rebuild = ({ messages, tools, metadata, request }) => ({ messages, tools, metadata, request })
    await through([{ name: 'rebuild', beforeRequest: rebuild }], provider).complete(ask(), { principal: 'ann' })
    expect(provider.calls[0].options.principal).toBe('ann')
  })
})

describe('wrapRequest', () => {
  it('nests with the first outermost, between the other hooks', async () => {
    const log = []
    const layer = (name) => ({
      ...recorder(name, log),
      async wrapRequest(_, next) {
        log.push(`in:${name}`)
        await next()
        log.push(`out:${name}`)
      },
    })
    expect((await through([layer('a'), layer('b')], model()).complete(ask('x'))).content).toBe('Re: x')
    expect(log.join(' ')).toBe('beforeRequest:a beforeRequest:b in:a in:b out:b out:a afterResponse:b afterResponse:a')
  })

  it('can answer without the provider, or ask it several times at once', async () => {
    const provider = model()
    expect(await through([{ name: 'own', wrapRequest: () => reply('own') }], provider).complete(ask())).toEqual(
      reply('own'),
    )
    expect(provider.calls).toHaveLength(0)
    const both = async (context, next) => {
      const replies = await Promise.all(['a', 'b'].map((content) => next({ ...context, ...ask(content) })))
      return reply(replies.map(({ content }) => content).join())
    }
    const wrapped = through([{ name: 'both', wrapRequest: both }, createCacheMiddleware()], provider)
    expect((await wrapped.complete(ask())).content).toBe('Re: a,Re: b')
  })

  it('can recover from a failure, which onError still sees once', async () => {
    const seen = []
    const error = httpError(500)
    const rescue = { name: 'rescue', wrapRequest: (_, next) => next().catch(() => reply('rescued')) }
    const spy = { name: 'spy', onError: (each) => seen.push(each), wrapRequest: (_, next) => next() }
    expect((await through([rescue, spy], scriptedProvider([error])).complete(ask())).content).toBe('rescued')
    expect(await failureOf(through([spy], scriptedProvider([error])).complete(ask()))).toBe(error)
    expect(seen).toEqual([error, error])
  })

  it('can give one attempt a signal of its own', async () => {
    const controller = new AbortController()
    const provider = model((_, __, number) => (number === 1 ? new Promise(() => controller.abort()) : reply('second')))
    const wrapRequest = (context, next) => next({ ...context, signal: controller.signal }).catch(() => next())
    expect((await through([{ name: 'deadline', wrapRequest }], provider).complete(ask())).content).toBe('second')
    expect(provider.calls[0].options.signal.aborted).toBe(true)
  })
})

describe('errors', () => {
  it.each([[new Error('boom')], ['a string'], [undefined], [{ odd: true }]])(
    'gives the caller the very value thrown: %s',
    async (thrown) => {
      const provider = model(() => Promise.reject(thrown))
      expect(
        await failureOf(through([createRetryMiddleware(), createCacheMiddleware()], provider).complete(ask())),
      ).toBe(thrown)
    },
  )

  it('lets onError replace the error, keeps the first as cause, and runs the later hooks', async () => {
    const [first, second] = [new Error('first'), new Error('second')]
    const seen = []
    const list = [
      { name: 'replace', onError: () => Promise.reject(second) },
      { name: 'spy', onError: (error) => seen.push(error) },
    ]
    expect(await failureOf(through(list, scriptedProvider([first])).complete(ask()))).toBe(second)
    expect(second.cause).toBe(first)
    expect(seen).toEqual([second])
  })

  it.each(['beforeRequest', 'wrapRequest', 'afterResponse'])(
    'shows onError a %s that throws, and does not retry it',
    async (hook) => {
      const error = httpError(503)
      const seen = []
      const broken = {
        name: 'broken',
        onError: (each) => seen.push(each),
        [hook]() {
          throw error
        },
      }
      expect(await failureOf(through([broken, createRetryMiddleware()], model()).complete(ask()))).toBe(error)
      expect(seen).toEqual([error])
    },
  )

  it.each([
    ['beforeRequest', 'text'],
    ['beforeRequest', null],
    ['beforeRequest', { messages: [] }],
    ['afterResponse', 42],
    ['afterResponse', { content: 5 }],
    ['wrapRequest', 'text'],
    ['wrapRequest', undefined],
    ['onToolCall', true],
    ['onToolResult', 'text'],
  ])('names the middleware whose %s returns %j', async (hook, value) => {
    const provider = scriptedProvider([{ toolCalls: [{ name: 't' }] }, 'done'])
    const agent = new Agent({
      provider,
      tools: [tool('t')],
      middleware: [{ name: 'sloppy', [hook]: async () => value }],
    })
    const error = await failureOf(agent.run('x'))
    expect(error).toBeInstanceOf(HooklineError)
    expect(error).toMatchObject({ code: 'INVALID_HOOK_RESULT', message: expect.stringContaining(`"sloppy": ${hook}`) })
  })

  it.each([
    [undefined, 'it must be a response'],
    [reply(null), '`content`'],
    [reply('x', { finishReason: 'done' }), '`finishReason`'],
    [reply('x', { toolCalls: [{ id: '1' }] }), '`toolCalls[0]`, `name`'],
    [reply('x', { usage: { promptTokens: 'many' } }), '`usage.promptTokens`'],
  ])('names the field of a malformed reply: %j', async (malformed, field) => {
    const error = await failureOf(
      through(
        [],
        model(() => malformed),
      ).complete(ask()),
    )
    expect(error).toMatchObject({ code: 'INVALID_REPLY', message: expect.stringContaining(field) })
  })

  it('names what is wrong with a list, a request or a principal', async () => {
    expect(() => composeMiddleware([createCacheMiddleware])).toThrow('Call the factory')
    expect(() => composeMiddleware([{ name: 'a' }, undefined])).toThrow('middleware[1]')
    expect(() => createMiddleware({ name: 'a', onError: 'x' })).toThrow('"a": `onError` must be a function')
    expect(() => createMiddleware({})).toThrow(ConfigurationError)
    await expect(through([], model()).complete({ messages: [{ role: 'user' }] })).rejects.toThrow('messages[0].content')
    await expect(through([], model()).complete(ask(), { principal: 7 })).rejects.toThrow('`principal`')
  })
})

describe('abort', () => {
  it('rejects with the reason at once, although the provider ignores its signal', async () => {
    const controller = new AbortController()
    const call = through(
      [],
      model(() => new Promise(() => {})),
    ).complete(ask(), { signal: controller.signal })
    controller.abort('enough')
    expect(await failureOf(call)).toBe('enough')
  })

  it('starts no further hook and no request', async () => {
    const controller = new AbortController()
    const log = []
    const provider = model()
    const list = [{ name: 'stop', beforeRequest: () => controller.abort() }, recorder('later', log)]
    const wrapped = through(list, provider)
    await expect(wrapped.complete(ask(), { signal: controller.signal })).rejects.toMatchObject({ name: 'AbortError' })
    await expect(wrapped.complete(ask(), { signal: controller.signal })).rejects.toMatchObject({ name: 'AbortError' })
    expect([log, provider.calls]).toEqual([[], []])
  })

  it('shares one listener between the calls on a signal, and leaves none', async () => {
    const { getEventListeners } = await import('node:events')
    const { signal } = new AbortController()
    const wrapped = through([], model())
    const calls = Array.from({ length: 50 }, () => wrapped.complete(ask(), { signal }))
    expect(getEventListeners(signal, 'abort')).toHaveLength(1)
    await Promise.all(calls)
    expect(getEventListeners(signal, 'abort')).toHaveLength(0)
  })
})
