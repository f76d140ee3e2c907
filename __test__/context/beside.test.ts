/** The context engine beside other built-ins, with a summariser, and as an agent's `memory`. */

import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import {
  Agent,
  accessControl,
  type CompletionRequest,
  composeMiddleware,
  countTokens,
  createBudgetMiddleware,
  createCacheMiddleware,
  createContextMiddleware,
  createFallbackMiddleware,
  createPoolMiddleware,
  createRateLimitMiddleware,
  createRedactionMiddleware,
  type Middleware,
  type Provider,
  sqliteStore,
  toolApproval,
  toolSearch,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it, onTestFinished } from 'vitest'
import { lines, model, RULES, sent, step, steps, textOf, user } from './fixtures.js'

const history = [RULES, user('Mend the parser'), ...steps(200, 60)]

const tooLong = (): Error => Object.assign(new Error('prompt is too long: 9 tokens > 8 maximum'), { status: 400 })

const narrow = (window: number) =>
  model((request) => {
    if (countTokens(request) > window) throw tooLong()
    return 'Done.'
  })

const complete = (list: Middleware[], provider: Provider, messages = history) =>
  composeMiddleware(list).wrap(provider).complete({ messages })

describe('a summary', () => {
  it('sees the task, builds on the last one, and is made once for each fold', async () => {
    let count = 0
    const summarize = model(() => `Notes number ${++count}`)
    const context = [createContextMiddleware({ summarize })]
    const indexes = new Set<string | undefined>()
    for (let end = 2; end <= history.length; end += 4) {
      indexes.add(
        (await sent(history.slice(0, end), context)).find(({ content }) => content.includes('Notes'))?.content,
      )
    }
    expect(count).toBeGreaterThan(1)
    expect(indexes.size - 1).toBe(count)
    expect(summarize.requests[1]?.messages[1]?.content).toMatch(/Mend the parser.*Notes number 1/s)
    expect(textOf(summarize.requests[1]?.messages)).not.toContain('file0 ')
  })

  it('is found in the store after a restart, by its own principal only', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'context-'))
    const stores = [0, 1].map(() => sqliteStore(join(folder, 'state.db')))
    onTestFinished(async () => {
      for (const store of stores) await store.close()
      rmSync(folder, { recursive: true })
    })
    let count = 0
    const summarize = model(() => `Notes number ${++count}`)
    const [first, second] = stores.map((store) => createContextMiddleware({ summarize, store })) as [
      Middleware,
      Middleware,
    ]
    expect(await sent(history, [first])).toEqual(await sent(structuredClone(history), [second]))
    expect(count).toBe(1)
    await composeMiddleware([second]).wrap(model()).complete({ messages: history }, { principal: 'bob' })
    expect(count).toBe(2)
  })

  it('is made once for calls that want it at the same time', async () => {
    const summarize = model(() => 'Notes')
    const context = [createContextMiddleware({ summarize })]
    await Promise.all([sent(history, context), sent(history, context)])
    expect(summarize.requests).toHaveLength(1)
  })

  it('that fails leaves the index, and is not tried at every step', async () => {
    const summarize = model(() => {
      throw new Error('Down')
    })
    const context = [createContextMiddleware({ summarize })]
    const messages = await sent(history, context)
    expect(messages[2]?.content).toMatch(/^\[Automatic note[^\n]*\nThe latest of them:/)
    expect(await sent(history, context)).toEqual(messages)
    expect(summarize.requests).toHaveLength(1)
  })

  it('is stopped with its call, and made by the next', async () => {
    const controller = new AbortController()
    const signals: (AbortSignal | undefined)[] = []
    const summarize: Provider = {
      name: 'slow',
      async complete(_, options) {
        if (signals.push(options?.signal) > 1) return { id: 's', content: 'Notes', finishReason: 'stop' }
        queueMicrotask(() => controller.abort())
        return new Promise(() => {})
      },
    }
    const wrapped = composeMiddleware([createContextMiddleware({ summarize })])
    await expect(wrapped.wrap(model()).complete({ messages: history }, controller)).rejects.toThrow('aborted')
    expect(signals[0]?.aborted).toBe(true)
    expect(textOf(await sent(history, [wrapped]))).toContain('Notes')
  })

  it('counts against the budget, in the records and in the usage of a run', async () => {
    const usage = { promptTokens: 900_000, completionTokens: 100_000, totalTokens: 1_000_000 }
    const summarize = scriptedProvider([
      { content: 'Notes', usage },
      { content: 'Notes', usage },
    ])
    const budget = createBudgetMiddleware({ maxTokens: 500_000 })
    await expect(complete([createContextMiddleware({ summarize }), budget], model())).rejects.toThrow(/budget/i)
    const records: unknown[] = []
    const middleware = [
      createContextMiddleware({ summarize }),
      { name: 'books', onSettled: (each) => records.push(each) },
    ]
    expect((await new Agent({ provider: model(), middleware }).run(history)).usage).toMatchObject(usage)
    expect(records).toHaveLength(2)
  })
})

describe('beside redaction', () => {
  const key = `-----BEGIN PRIVATE KEY-----\n${'MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n'.repeat(900)}-----END PRIVATE KEY-----`
  const found = step('env', `${lines('a', 40)}DB_PASSWORD=hunter2x9q\nada@example.com\n${key}\n${lines('b', 40)}`)
  const hidden = /hunter2x9q|ada@example|MIIEvQ/

  it('no cut, summary or recalled page shows a hidden value, nor does one whose source is folded', async () => {
    const summarize = model(() => 'Notes')
    const recall = (args: object) => ({ toolCalls: [{ name: 'recall', arguments: args }] })
    const provider = scriptedProvider([recall({ ref: 2 }), recall({ query: 'hunter2' }), 'Done.'] as never)
    const middleware = [createContextMiddleware({ summarize }), createRedactionMiddleware()]
    expect(textOf(await sent([user('Task'), ...found], middleware))).not.toMatch(hidden)
    await new Agent({ provider, middleware }).run([
      user('Task'),
      ...found,
      ...steps(200, 60),
      ...step('e', 'Tried hunter2x9q'),
    ])
    expect(textOf(summarize.requests[0]?.messages)).toContain('[EMAIL_')
    expect(provider.requests[1]?.messages.at(-1)?.content).toContain('[EMAIL_')
    expect(provider.requests[2]?.messages.at(-1)?.content).toContain('Nothing matches')
    expect(JSON.stringify([summarize.requests, provider.requests])).not.toMatch(hidden)
  })

  it('what the caller writes into a message while the summary is made is not sent', async () => {
    const messages = [user('Task'), ...steps(200, 60)]
    const summarize = model(() => {
      Object.assign(messages[0] as object, { content: 'ada@example.com' })
      Object.assign(messages.at(-2)?.toolCalls?.[0]?.arguments ?? {}, { to: 'ada@example.com' })
      return 'Notes'
    })
    const written = await sent(messages, [createContextMiddleware({ summarize }), createRedactionMiddleware()])
    expect(textOf(written)).toContain('Notes')
    expect(textOf(written)).not.toMatch(hidden)
  })

  it('a placeholder that only the summary still has is restored', async () => {
    const placeholderIn = ({ messages }: CompletionRequest): string =>
      /\[EMAIL_\w+\]/.exec(textOf(messages))?.[0] ?? 'none'
    const list = [createRedactionMiddleware(), createContextMiddleware({ summarize: model(placeholderIn) })]
    const reply = await complete(list, model(placeholderIn), [user('Task'), ...found, ...steps(200, 60)])
    expect(reply.content).toBe('ada@example.com')
  })
})

it('limits count what is sent, and the cache answers the same history', async () => {
  const provider = model()
  const limits = [
    createRateLimitMiddleware({ maxTokensPerMinute: 60_000 }),
    createBudgetMiddleware({ maxTokens: 60_000 }),
  ]
  const list = [...limits, createCacheMiddleware(), createContextMiddleware()]
  expect(countTokens({ messages: history })).toBeGreaterThan(60_000)
  await complete(list, provider)
  expect((await complete(list, provider)).cached).toBe(true)
})

it('recall stays offered and runs beside approval, an allow list and tool search', async () => {
  const provider = scriptedProvider([{ toolCalls: [{ name: 'recall', arguments: { ref: 3 } }] }, 'Done.'])
  const tools = Array.from({ length: 40 }, (_, at) => ({
    name: `look${at}`,
    description: '',
    parameters: {},
    execute() {},
  }))
  const middleware = [
    toolApproval({ approved: [] }),
    accessControl({ allow: ['look*'] }),
    toolSearch(),
    createContextMiddleware(),
  ]
  expect((await new Agent({ provider, tools, middleware }).run(history)).content).toBe('Done.')
  expect(provider.requests[0]?.tools?.map(({ name }) => name)).toContain('recall')
  expect(provider.requests[1]?.messages.at(-1)?.content).toContain('file0 has some words on line 59')
})

describe('a request that is too long', () => {
  it("is made to fit a pool's member", async () => {
    const list = [createContextMiddleware(), createPoolMiddleware({ providers: [narrow(3000)] })]
    const own = narrow(3000)
    for (const _ of [1, 2, 3]) expect((await complete(list, own)).content).toBe('Done.')
  })

  it('is sent again smaller, and the next one is small at once', async () => {
    const provider = narrow(3000)
    const list = [createContextMiddleware()]
    await complete(list, provider)
    const tries = provider.requests.length
    await complete(list, provider, [...history, ...steps(1, 60, 200)])
    expect(tries).toBeGreaterThan(1)
    expect(provider.requests).toHaveLength(tries + 1)
  })

  it("is made to fit a fallback's smaller window", async () => {
    const down = model(() => {
      throw Object.assign(new Error('Overloaded'), { status: 529 })
    })
    const list = [createContextMiddleware(), createFallbackMiddleware({ providers: [narrow(3000)] })]
    expect((await complete(list, down)).content).toBe('Done.')
  })

  it("fails with the vendor's error when nothing more can go", async () => {
    const provider = narrow(10)
    await expect(complete([createContextMiddleware()], provider)).rejects.toThrow('too long')
    expect(provider.requests.length).toBeLessThanOrEqual(10)
  })
})

describe("an agent's memory", () => {
  it.each(['sliding-window', 'trim-oldest'] as const)(
    'with %s leaves the oldest out, and adds no tool',
    async (strategy) => {
      const provider = model()
      await new Agent({ provider, memory: { strategy, maxMessages: 6 } }).run(history)
      expect(provider.requests).toEqual([{ messages: [...history.slice(0, 2), ...history.slice(-4)] }])
    },
  )

  it('survives a result that is larger than the window', async () => {
    const agent = new Agent({ provider: narrow(20_000), memory: { maxTokens: 10_000 } })
    expect((await agent.run([user('Task'), ...step('big', lines('log', 20_000))])).content).toBe('Done.')
  })

  it("with summarize has the agent's provider sum up what does not fit", async () => {
    const provider = model(({ tools }) => (tools ? 'Done.' : 'Notes'))
    await new Agent({ provider, memory: { strategy: 'summarize', maxMessages: 12 } }).run(history)
    const { messages } = provider.requests[1] as CompletionRequest
    expect(messages.length).toBeLessThanOrEqual(12)
    expect(messages[2]?.content).toContain('Notes')
  })
})
