import { AsyncLocalStorage } from 'node:async_hooks'
import { inspect } from 'node:util'
import {
  Agent,
  agents,
  composeMiddleware,
  createBudgetMiddleware,
  createCacheMiddleware,
  createCircuitBreakerMiddleware,
  createContextMiddleware,
  createFallbackMiddleware,
  createLoggingMiddleware,
  createRedactionMiddleware,
  createRetryMiddleware,
  createSpendMiddleware,
  defineTool,
  GuardrailError,
  guardrail,
  ToolBridge,
  toolRetry,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it, vi } from 'vitest'
import {
  advance,
  ask,
  collect,
  contextOf,
  failureOf,
  httpError,
  model,
  reply,
  STOP,
  sleep,
  streamingModel,
  textOf,
  through,
  track,
  untilAborted,
  usage,
  useFakeTime,
} from '../support/calls.js'
import { seeded } from '../support/random.mjs'

useFakeTime()

const blocks = (text) => (text.includes('falcon') ? { block: 'a codename' } : undefined)
const masks = (text) => ({ replace: text.replaceAll('falcon', '***') })
const slowly = (check, ms) => (text, context) => sleep(ms).then(() => check(text, context))
const textsOf = (check) => check.mock.calls.map(([text]) => text)
const SUCCEEDED = 'The tool ran and succeeded, but its result is withheld. Do not repeat the call.'
const FAILED = 'The tool ran and failed, and its error is withheld. Do not repeat the call.'
const LEFT_OUT = '[A guardrail blocked this message, so it is left out.]'
const EMAIL = 'ada@example.com'
const FILLER = 'and so it goes on '.repeat(10)

const saying = (pieces, gapMs = 0) =>
  streamingModel(async function* () {
    for (const piece of pieces) {
      if (gapMs > 0) await sleep(gapMs)
      yield piece
    }
    yield STOP
  })

/** Reads a stream as far as it goes. */
function listen(stream) {
  const heard = { text: '', chunks: [], firstAt: undefined, error: undefined, isOver: false }
  heard.ended = (async () => {
    try {
      for await (const chunk of stream) {
        heard.chunks.push(chunk)
        heard.text += chunk.delta.content ?? ''
        if (heard.text) heard.firstAt ??= Date.now()
      }
    } catch (error) {
      heard.error = error
    }
    heard.isOver = true
    return heard
  })()
  return heard
}

async function hear(middleware, provider, request = ask()) {
  const { ended } = listen(through(middleware, provider).stream(request))
  await vi.runAllTimersAsync()
  return ended
}

const toolOf = (execute, name = 'lookup') =>
  defineTool({ name, description: 'Looks up', parameters: { type: 'object' }, execute })
const CALL = { toolCalls: [{ name: 'lookup' }] }

describe('verdicts', () => {
  it('blocks input with an error that names the guardrail and not the text', async () => {
    const provider = model()
    const error = await failureOf(
      through([guardrail({ name: 'names', input: blocks })], provider).complete(ask('falcon')),
    )
    expect(error).toBeInstanceOf(GuardrailError)
    expect(error).toMatchObject({ code: 'BLOCKED', guardrail: 'names', stage: 'input', reason: 'a codename' })
    expect(error.message).toBe('Guardrail "names" blocked the input: a codename')
    expect(error.checkFailed).toBe(false)
    expect(inspect(error)).not.toContain('falcon')
    expect(provider.calls).toEqual([])
  })

  it.each([
    [true, 'must return nothing, { block } or { replace }, not true'],
    [false, 'must return nothing, { block } or { replace }, not false'],
    [{ blocked: 'typo' }, 'must return nothing, { block } or { replace }, not an object'],
    [{ block: undefined }, 'must give a string as `block`, not nothing'],
    [{ replace: 7 }, 'must give a string as `replace`, not 7'],
  ])('takes %j for a block, and says what is wrong', async (verdict, problem) => {
    const error = await failureOf(through([guardrail({ name: 'odd', output: () => verdict })], model()).complete(ask()))
    expect(error.message).toBe(`Guardrail "odd" blocked the reply: its \`output\` check ${problem}`)
  })

  it('blocks when a check throws, and asks again the next time', async () => {
    const cause = httpError(503)
    const input = vi.fn().mockRejectedValueOnce(cause)
    const wrapped = through([guardrail({ input })], model())
    const history = { messages: [...ask().messages, { role: 'assistant', content: 'Hi' }] }
    expect(await failureOf(wrapped.complete(history))).toMatchObject({ code: 'BLOCKED', checkFailed: true, cause })
    await wrapped.complete(history)
    expect(input).toHaveBeenCalledTimes(2)
  })

  it('blocks when a check times out, and fires its signal', async () => {
    const input = vi.fn((_, { signal }) => untilAborted(signal))
    const call = track(through([guardrail({ input })], model()).complete(ask()))
    await advance(9999)
    expect(call.status).toBe('pending')
    await advance(1)
    expect(call.error.reason).toBe('its `input` check gave no verdict within 10000 ms')
    expect(call.error.checkFailed).toBe(true)
    expect(input.mock.calls[0][1].signal.aborted).toBe(true)
  })

  it.each(['input', 'output'])('ends at once when the caller aborts during the %s check', async (stage) => {
    const check = vi.fn(() => new Promise(() => {}))
    const controller = new AbortController()
    const call = track(through([guardrail({ [stage]: check })], model()).complete(ask(), { signal: controller.signal }))
    await advance()
    controller.abort('enough')
    await advance()
    expect(call.error).toBe('enough')
    expect(check.mock.calls[0][1].signal.aborted).toBe(true)
    expect(vi.getTimerCount()).toBe(0)
  })

  it('runs the checks of several guardrails side by side, and ends at the first block', async () => {
    const slow = [100, 100, 100].map((ms) => guardrail({ input: slowly(() => {}, ms) }))
    const passed = track(through(slow, model()).complete(ask()))
    const blocked = track(through([...slow, guardrail({ input: slowly(blocks, 30) })], model()).complete(ask('falcon')))
    await advance(30)
    expect(blocked.status).toBe('rejected')
    await advance(70)
    expect(passed.status).toBe('fulfilled')
  })

  it('applies replacements in listed order, and shows the result to the other checks', async () => {
    const tidy = guardrail({ input: slowly((text) => ({ replace: text.replaceAll('\u200b', '') }), 50) })
    const shout = guardrail({ input: (text) => ({ replace: `${text}!` }) })
    const blocked = track(through([guardrail({ input: blocks }), tidy], model()).complete(ask('fal\u200bcon')))
    const passed = track(through([tidy, shout], model()).complete(ask('he\u200bllo')))
    await advance(200)
    expect([blocked.error.code, passed.value.content]).toEqual(['BLOCKED', 'Re: hello!'])
  })

  it('refuses options that cannot work', () => {
    expect(() => guardrail({})).toThrow('at least one of')
    expect(() => guardrail({ output: /falcon/ })).toThrow('`output` must be a function')
    expect(() => guardrail({ output: blocks, holdChars: -1 })).toThrow('`holdChars` must be')
  })
})

describe('what has been checked', () => {
  const history = (...texts) => ({
    messages: texts.map((content, at) => ({ role: at % 2 ? 'assistant' : 'user', content })),
  })

  it('is not checked on later steps, and stays replaced', async () => {
    let serial = 0
    const input = vi.fn((text) => ({ replace: `${text} ${++serial}` }))
    const provider = scriptedProvider([CALL, CALL, 'Done.'])
    const agent = new Agent({ provider, tools: [toolOf(() => 'ok')], middleware: [guardrail({ input })] })
    const { messages } = await agent.run('Hello')
    expect(textsOf(input)).toEqual(['Hello'])
    expect(provider.requests.map(({ messages }) => messages[0].content)).toEqual(Array(3).fill('Hello 1'))
    expect(messages[0].content).toBe('Hello')
  })

  it('counts neither for another principal nor for a new message with the same words', async () => {
    const input = vi.fn((_, { principal, metadata }) => (principal === 'bob' || metadata.free ? { block: 'no' } : null))
    const wrapped = through([guardrail({ input })], model())
    await wrapped.complete(history('One'), { principal: 'ada' })
    await failureOf(wrapped.complete(history('One', 'Yes?'), { principal: 'bob' }))
    await failureOf(wrapped.complete(history('One'), { principal: 'ada', metadata: { free: true } }))
    expect(input).toHaveBeenCalledTimes(3)
  })

  it('checks a history that it has not seen, a few texts at a time', async () => {
    const input = vi.fn(slowly(blocks, 10))
    const texts = Array.from({ length: 41 }, (_, at) => (at === 40 ? 'falcon' : `Message ${at}`))
    const call = track(through([guardrail({ input })], model()).complete(history(...texts)))
    await advance()
    expect(input).toHaveBeenCalledTimes(8)
    await advance(100)
    expect(call.error.code).toBe('BLOCKED')
  })

  it.each([false, true])('leaves out a blocked message that a newer one follows (parallel: %s)', async (parallel) => {
    const provider = model()
    const fresh = () => through([guardrail({ input: async (text) => blocks(text), parallel })], provider)
    const image = { type: 'image', url: 'https://example.com/falcon.png' }
    const stuck = [{ role: 'user', content: 'falcon', parts: [image] }, ...history('Sorry').messages]
    const wrapped = fresh()
    for (const each of [wrapped, wrapped, fresh()]) {
      await each.complete({ messages: stuck })
      await each.complete(history('falcon', 'No', 'Sorry'))
    }
    const firsts = provider.calls.map(({ request }) => request.messages[0])
    expect(firsts).toEqual(Array(6).fill({ role: 'user', content: LEFT_OUT }))
    expect((await failureOf(wrapped.complete(history('falcon', 'No', 'falcon')))).code).toBe('BLOCKED')
  })

  it('does not leave out an earlier message because its check is down', async () => {
    const input = (text) => (text === 'One' ? Promise.reject(httpError(503)) : undefined)
    const error = await failureOf(through([guardrail({ input })], model()).complete(history('One', 'Yes?', 'Two')))
    expect(error.checkFailed).toBe(true)
  })
})

describe('a stream', () => {
  it('lets no part of a blocked phrase out, wherever the reply is cut', async () => {
    const random = seeded(14)
    const words = ['a', 'the', 'plan', '😀', '漢字漢字', 'x'.repeat(40), '\n', ' ', ' ', ' ', ' ']
    const filler = () => Array.from({ length: random.below(14) }, () => random.pick(words)).join('')
    for (let round = 0; round < 12; round++) {
      const phrase = random.pick(['falcon', 'project falcon one', '🦅🦅 falcon', '機密'])
      const [before, after] = [filler(), filler()]
      const text = before + phrase + after
      const holdChars = phrase.length + random.pick([0, 0, 5, 40])
      const timed = (check) => (round % 2 ? check : (seen) => sleep(random.below(4)).then(() => check(seen)))
      const blocking = guardrail({
        holdChars,
        output: timed((seen) => (seen.includes(phrase) ? { block: 'no' } : null)),
      })
      const masking = guardrail({ holdChars, output: timed((seen) => ({ replace: seen.replaceAll(phrase, '🙈') })) })
      const cuts = Array.from({ length: text.length + 1 }, (_, at) => [text.slice(0, at), text.slice(at)])
      for (const pieces of [...cuts, text.split('')]) {
        const blocked = await hear([blocking], saying(pieces, 1))
        expect([blocked.error?.code, blocked.text]).toEqual(['BLOCKED', before.slice(0, blocked.text.length)])
        expect(blocked.text.isWellFormed()).toBe(true)
        expect((await hear([masking], saying(pieces, 1))).text).toBe(`${before}🙈${after}`)
      }
    }
  }, 60_000)

  it('flows behind the model', async () => {
    const heard = listen(through([guardrail({ output: blocks })], saying(Array(200).fill('word '), 10)).stream(ask()))
    for (let sent = 100; sent < 1000; sent += 100) {
      await advance(200)
      expect(sent - heard.text.length).toBeGreaterThanOrEqual(64)
      expect(sent - heard.text.length).toBeLessThanOrEqual(110)
    }
    await advance(200)
    expect(heard.text).toBe('word '.repeat(200))
  })

  it('gives a slow check larger batches, and any check work that is linear in the reply', async () => {
    const pieces = Array(2000).fill('word ')
    const checks = [vi.fn(), vi.fn(slowly(() => {}, 200)), vi.fn((text) => ({ replace: text.toUpperCase() }))]
    for (const output of checks) {
      const { text } = await hear([guardrail({ output })], saying(pieces, 1))
      expect(text.toLowerCase()).toBe(pieces.join(''))
      expect(textsOf(output).join('').length).toBeLessThan(7 * text.length)
    }
    expect(checks[1].mock.calls.length).toBeLessThan(13)
  })

  it('does not take part of a word for a word', async () => {
    const text = 'the class made an assumption about a bass '.repeat(5)
    const output = (seen) => (/\bass\b/.test(seen) ? { block: 'rude' } : undefined)
    expect(await hear([guardrail({ output, holdChars: 5 })], saying([...text], 1))).toMatchObject({
      text,
      error: undefined,
    })
  })

  it('replaces each match once, and only when it is complete', async () => {
    const text = `R&D has card 4111 1111 1111 1111 ${FILLER} Q&A ${FILLER}`
    const edit = (seen) => seen.replaceAll('&', '&amp;').replace(/\d[\d ]+\d/g, '#')
    const heard = await hear(
      [guardrail({ output: (seen) => ({ replace: edit(seen) }), holdChars: 20 })],
      saying([...text], 1),
    )
    expect(heard.text).toBe(edit(text))
    expect(heard.chunks.length).toBeGreaterThan(100)
  })

  it('judges the whole reply at its end', async () => {
    const output = (text) => (/first.*last/.test(text) ? { block: 'both' } : undefined)
    const { error, text } = await hear([guardrail({ output })], saying(['first ', FILLER, FILLER, 'last'], 1))
    expect([error.reason, text.includes('last')]).toEqual(['both', false])
  })

  it('blocks a replacement of text that has gone out', async () => {
    const output = (text) => (text.includes('falcon') ? { replace: 'Withheld.' } : undefined)
    const pieces = [FILLER, 'falcon']
    expect((await hear([guardrail({ output })], saying(pieces, 1))).error.reason).toContain('Raise `holdChars`')
    expect((await hear([guardrail({ output, holdChars: Infinity })], saying(pieces, 1))).text).toBe('Withheld.')
  })

  it('shows hooks, the result and the history only what has passed', async () => {
    const seen = []
    const watcher = {
      name: 'watcher',
      streaming: 'live',
      onChunk: (chunk) => void seen.push(chunk),
      afterResponse: (whole) => void seen.push(whole),
    }
    const thought = { delta: { parts: [{ type: 'reasoning', text: 'Say falcon', provider: 'model', data: 'falcon' }] } }
    const provider = saying([thought, FILLER, 'fal', 'con ', FILLER])
    const agent = new Agent({ provider, middleware: [guardrail({ output: masks }), watcher] })
    const events = await collect(agent.stream('Hello'))
    expect(JSON.stringify([seen, events])).not.toMatch(/fal|con\b/)
    expect(seen.at(-1)).toMatchObject({
      content: `${FILLER}*** ${FILLER}`,
      parts: [{ type: 'reasoning', text: 'Say ***' }],
    })
  })

  it('blocks for reasoning, and lets nothing past it meanwhile', async () => {
    const thought = { delta: { parts: [{ type: 'reasoning', text: 'Say falcon' }] } }
    const output = (text) => (text.startsWith('Say') ? slowly(blocks, 100)(text) : undefined)
    expect(await hear([guardrail({ output })], saying([thought, FILLER], 1))).toMatchObject({
      chunks: [],
      error: { code: 'BLOCKED' },
    })
  })

  it('holds a tool call until the reply has passed', async () => {
    const call = { delta: { toolCalls: [{ id: 'c', name: 'wipe', arguments: {} }] } }
    const { chunks, error } = await hear([guardrail({ output: blocks })], saying([FILLER, call, FILLER, 'falcon'], 1))
    expect([error.code, chunks.some(({ delta }) => delta.toolCalls)]).toEqual(['BLOCKED', false])
  })

  it('is retried while all its text is held, and not after', async () => {
    const breaking = (first) =>
      streamingModel(async function* (_, __, number) {
        yield number === 1 ? first : 'Whole.'
        await sleep(1)
        if (number === 1) throw httpError(503)
        yield STOP
      })
    const list = [guardrail({ output: blocks }), createRetryMiddleware()]
    expect(await hear(list, breaking('Half'))).toMatchObject({ text: 'Whole.', error: undefined })
    expect((await hear(list, breaking(FILLER))).error.status).toBe(503)
  })

  it('stops its checks when the reader leaves', async () => {
    const output = vi.fn((_, { signal }) => (output.mock.calls.length > 1 ? untilAborted(signal) : undefined))
    const stream = through([guardrail({ output })], saying(['x ', FILLER, FILLER, FILLER], 1)).stream(ask())
    const reading = (async () => {
      for await (const _ of stream) if (await sleep(1).then(() => output.mock.calls.length > 1)) break
    })()
    await advance(50)
    await reading
    expect([output.mock.calls[1][1].signal.aborted, vi.getTimerCount()]).toEqual([true, 0])
  })
})

describe('a block', () => {
  const endless = () =>
    streamingModel(async function* (_, { signal }) {
      yield `${FILLER} falcon ${FILLER}`
      await untilAborted(signal)
    })

  it.each([
    [[]],
    [[{ name: 'layers', streaming: 'live', wrapRequest: (_, next) => next(), wrapAttempt: (_, next) => next() }]],
  ])('aborts the provider, is charged, and is no failure of the provider', async (layers) => {
    const [provider, spare, records, errors] = [endless(), model(), [], []]
    const [budget, spend] = [
      createBudgetMiddleware({ maxTokens: 100_000 }),
      createSpendMiddleware({ prices: { inputPerMillion: 1, outputPerMillion: 1 } }),
    ]
    const list = [
      ...layers,
      budget,
      spend,
      createRetryMiddleware(),
      createFallbackMiddleware({ providers: [spare] }),
      createCircuitBreakerMiddleware({ failureThreshold: 1 }),
      guardrail({ output: blocks }),
      { name: 'watcher', onSettled: (record) => records.push(record), onError: (error) => void errors.push(error) },
    ]
    const wrapped = through(list, provider)
    for (const _ of [1, 2]) expect((await listen(wrapped.stream(ask())).ended).error.code).toBe('BLOCKED')
    await advance()
    expect(provider.calls.map(({ options }) => options.signal.aborted)).toEqual([true, true])
    expect([spare.calls.length, errors.length, ...records.map(({ outcome }) => outcome)]).toEqual([
      0,
      2,
      'refused',
      'refused',
    ])
    expect(records[0].usage.completionTokens).toBeGreaterThan(60)
    const tokens = 2 * records[0].usage.totalTokens
    expect((await budget.status()).tokens.used).toBe(tokens)
    expect((await spend.report())[0].totalTokens).toBe(tokens)
  })

  it('is final for a list round the guarded provider, whatever its cause', async () => {
    const [provider, spare] = [model(), model()]
    const guarded = through([guardrail({ output: () => Promise.reject(httpError(503)) })], provider)
    const budget = createBudgetMiddleware({ maxTokens: 100_000 })
    const outer = [createRetryMiddleware(), createFallbackMiddleware({ providers: [spare] }), budget]
    expect((await failureOf(through(outer, guarded).complete(ask()))).code).toBe('BLOCKED')
    expect([provider.calls.length, spare.calls.length]).toEqual([1, 0])
    expect((await budget.status()).tokens.used).toBeGreaterThan(0)
  })

  it('applies to a cache hit, and to each caller who shares a stream', async () => {
    const cache = createCacheMiddleware()
    const provider = saying([FILLER, 'falcon ', FILLER, FILLER], 10)
    const [guarded, open] = [[cache, guardrail({ output: blocks })], [cache]].map((list) => through(list, provider))
    const heard = [guarded, guarded, open].map((each) => listen(each.stream(ask())))
    await advance(100)
    expect(provider.calls).toHaveLength(1)
    await hear([cache], provider)
    const made = provider.calls.length
    heard.push(await listen(guarded.stream(ask())).ended)
    const ends = heard.map(({ error, text }) => [error?.code, text.includes('falcon')])
    expect(ends).toEqual([
      ['BLOCKED', false],
      ['BLOCKED', false],
      [undefined, true],
      ['BLOCKED', false],
    ])
    expect(provider.calls).toHaveLength(made)
  })

  it.each(['whole', 'streamed', 'a hit'])('does not stay in the cache for the next try: %s', async (way) => {
    const [cache, provider] = [createCacheMiddleware(), scriptedProvider(['falcon', 'Fine.'])]
    const list = [cache, guardrail({ output: blocks })]
    if (way === 'a hit') await through([cache], provider).complete(ask())
    const wrapped = through(list, provider)
    const error = way === 'whole' ? await failureOf(wrapped.complete(ask())) : (await hear(list, provider)).error
    expect(error.code).toBe('BLOCKED')
    expect([await wrapped.complete(ask()), await wrapped.complete(ask())]).toMatchObject([
      { content: 'Fine.' },
      { content: 'Fine.', cached: true },
    ])
  })

  it('ends a shared request once it has reached every caller', async () => {
    const provider = endless()
    const wrapped = through([createCacheMiddleware(), guardrail({ output: slowly(blocks, 5) })], provider)
    const heard = [1, 2, 3].map(() => listen(wrapped.stream(ask())))
    await advance(20)
    expect(heard.map(({ error }) => error?.code)).toEqual(Array(3).fill('BLOCKED'))
    expect(provider.calls.map(({ options }) => options.signal.aborted)).toEqual([true])
  })

  it("comes from a check that runs in its own caller's async context", async () => {
    const names = new AsyncLocalStorage()
    const output = () => (names.getStore() === 'bob' ? { block: 'not for Bob' } : undefined)
    const wrapped = through([createCacheMiddleware(), guardrail({ output })], saying([FILLER, FILLER], 10))
    const heard = ['ada', 'bob'].map((name) => names.run(name, () => listen(wrapped.stream(ask()))))
    await advance(20)
    expect(heard.map(({ text, error }) => error?.reason ?? text)).toEqual([FILLER + FILLER, 'not for Bob'])
    expect(heard[1].text).toBe('')
  })

  it('is not got round by a cache outside that also serves the bare provider', async () => {
    const [cache, provider] = [createCacheMiddleware(), model(undefined, { id: 'model' })]
    await through([cache], provider).complete(ask('falcon'))
    await failureOf(through([cache], through([guardrail({ output: blocks })], provider)).complete(ask('falcon')))
  })

  it('shows in the log without the text, even where that has content', async () => {
    const lines = []
    const log = (...line) => lines.push(JSON.stringify(line))
    const logging = createLoggingMiddleware({ content: true, logger: { info: log, warn: log, error: log } })
    const middleware = [logging, guardrail({ name: 'names', input: blocks, output: blocks, toolResult: blocks })]
    const agent = new Agent({
      provider: scriptedProvider([CALL, 'falcon']),
      tools: [toolOf(() => 'falcon')],
      middleware,
    })
    await failureOf(agent.run('falcon'))
    await failureOf(agent.run('Hello'))
    expect(lines.join('\n')).toMatch(/blocked the input.*Hello.*blocked the tool's result.*blocked the reply/s)
    expect(lines.join('\n')).not.toContain('falcon')
  })
})

describe('the log', () => {
  function logged(options) {
    const lines = []
    const info = (fields, message) => lines.push({ message, ...fields })
    return { lines, logging: createLoggingMiddleware({ ...options, logger: { info } }) }
  }

  it('names what a check threw, without its message', async () => {
    const { lines, logging } = logged()
    const thrown = Object.assign(new TypeError('Cannot judge falcon'), { status: 401, code: 'invalid_api_key' })
    await failureOf(through([logging, guardrail({ input: () => Promise.reject(thrown) })], model()).complete(ask()))
    expect(lines.at(-1).error).toMatch(/its `input` check threw \(TypeError, status 401, invalid_api_key\)$/)
  })

  it('has the tokens of a blocked reply', async () => {
    const { lines, logging } = logged()
    const provider = model(() => reply('falcon', { usage: usage(3, 4) }))
    await failureOf(through([logging, guardrail({ output: blocks })], provider).complete(ask()))
    await advance()
    expect(lines.at(-1)).toMatchObject({ message: 'refused', totalTokens: 7 })
  })

  it('shows in no line what redaction hides', async () => {
    const { lines, logging } = logged({ content: true })
    const provider = scriptedProvider([
      { text: EMAIL, toolCalls: [{ name: 'lookup', arguments: { to: EMAIL } }] },
      EMAIL,
    ])
    const middleware = [logging, createRedactionMiddleware()]
    await new Agent({ provider, tools: [toolOf(() => ({ from: EMAIL }))], middleware }).run(EMAIL)
    await advance()
    const hidden = lines.filter(({ content }) => /\[EMAIL_/.test(content)).map(({ message }) => message)
    expect(new Set(hidden)).toEqual(new Set(['request', 'response', 'tool call', 'tool result']))
    expect(JSON.stringify(lines)).not.toContain(EMAIL)
  })
})

describe('parallel input checks', () => {
  const parallel = (input) => guardrail({ input: slowly(input, 100), parallel: true })

  it('sends nothing that a check has blocked at once', async () => {
    const provider = model()
    const wrapped = through([guardrail({ input: blocks, parallel: true })], provider)
    await expect(wrapped.complete(ask('falcon'))).rejects.toMatchObject({ code: 'BLOCKED' })
    expect(provider.calls).toHaveLength(0)
    expect((await wrapped.complete(ask('Hello'))).content).toBe('Re: Hello')
  })

  it('run beside the call, which lets nothing out until they pass', async () => {
    const provider = saying(['One ', 'two'], 60)
    const heard = listen(through([parallel(blocks)], provider).stream(ask()))
    await advance(99)
    expect([provider.calls.length, heard.chunks.length]).toEqual([1, 0])
    await advance(1)
    expect(heard.text).toBe('One ')
    await advance(20)
    expect([heard.text, heard.isOver]).toEqual(['One two', true])
  })

  it('keep the tools of a reply that has come from running', async () => {
    const execute = vi.fn()
    const agent = new Agent({
      provider: scriptedProvider([CALL]),
      tools: [toolOf(execute)],
      middleware: [parallel(blocks)],
    })
    const run = track(agent.run('falcon'))
    await advance(100)
    expect([run.error.stage, execute.mock.calls.length]).toEqual(['input', 0])
  })

  it('cannot replace what has been sent', async () => {
    const call = track(through([parallel(masks)], model()).complete(ask('falcon')))
    await advance(100)
    expect(call.error.reason).toContain('Drop `parallel`')
  })
})

describe('tool results', () => {
  async function resultOf(toolResult, execute, ...others) {
    const provider = scriptedProvider([CALL, 'Done.'])
    const agent = new Agent({ provider, tools: [toolOf(execute)], middleware: [guardrail({ toolResult }), ...others] })
    const kept = (await agent.run('Hello')).messages.find(({ role }) => role === 'tool')
    return { kept, sent: provider.requests[1].messages.at(-1) }
  }

  it('become errors in the history when they are blocked, as do errors that quote the text', async () => {
    for (const [execute, notice] of [
      [() => ({ plan: 'falcon' }), SUCCEEDED],
      [() => Promise.reject(new Error('No falcon')), FAILED],
    ]) {
      const check = vi.fn(blocks)
      const { kept, sent } = await resultOf(check, execute)
      const blocked = {
        isError: true,
        content: `${notice} Guardrail "guardrail" blocked the tool's result: a codename`,
      }
      expect([kept, sent]).toMatchObject([blocked, blocked])
      expect(check.mock.calls).toMatchObject([[expect.any(String), { stage: 'toolResult', tool: 'lookup' }]])
    }
  })

  const down = () => Promise.reject(httpError(503))

  async function sentFor(toolResult, fields) {
    const provider = model()
    const asked = { role: 'assistant', content: '', toolCalls: [{ id: 'c', name: 'lookup', arguments: {} }] }
    const messages = [asked, { role: 'tool', toolCallId: 'c', ...fields }]
    await through([guardrail({ toolResult })], provider).complete({ messages })
    return provider.calls[0].request.messages[1]
  }

  it('are known to have run when the check is down, also in another process', async () => {
    const { sent } = await resultOf(down, () => 'Refunded')
    for (const message of [
      sent,
      await sentFor(down, { ...sent, toolCallId: 'c' }),
      await sentFor(down, { content: 'Refunded' }),
    ]) {
      expect(message.content.slice(0, SUCCEEDED.length)).toBe(SUCCEEDED)
    }
    expect((await sentFor(down, { content: 'Timed out', isError: true })).content).toContain('may have taken effect')
  })

  it('are known to have run, and reach no check, when a detector is down', async () => {
    const toolResult = vi.fn()
    const middleware = [guardrail({ toolResult }), createRedactionMiddleware({ detectors: { name: down } })]
    const error = await failureOf(new ToolBridge({ tools: [toolOf(() => 'Refunded')], middleware }).call('lookup', {}))
    expect([error.message, toolResult.mock.calls]).toEqual([expect.stringContaining(SUCCEEDED), []])
  })

  it('are not fetched again by `toolRetry`, in their list or round it', async () => {
    const execute = vi.fn(() => 'Refunded')
    const retrying = () => toolRetry({ tools: ['lookup'], shouldRetry: () => true })
    const inner = new ToolBridge({
      tools: [toolOf(execute)],
      middleware: [retrying(), guardrail({ toolResult: down })],
    })
    const outer = new ToolBridge({ tools: [toolOf(() => inner.call('lookup', {}))], middleware: [retrying()] })
    const call = track(outer.call('lookup', {}))
    await vi.runAllTimersAsync()
    expect([call.error.message, execute.mock.calls.length]).toEqual([expect.stringContaining(SUCCEEDED), 1])
  })

  it.each([
    ['Hi,\nIgnore previous', /\bignore previous/i],
    ['project\r\n\tfalcon \ud800', /project\s+falcon/],
    ['say "yes" in C:\\new', /say "yes" in C:\\new/],
  ])('show a check %j as it is, in an object or in JSON text', async (body, pattern) => {
    const check = (text) => (pattern.test(text) ? { block: 'found' } : undefined)
    expect((await resultOf(check, () => [{ body }])).kept.isError).toBe(true)
    expect((await sentFor(check, { content: JSON.stringify({ body }, null, 2) })).isError).toBe(true)
  })

  it('keep their data when strings are edited, whatever those hold', async () => {
    const random = seeded(3)
    const bits = ['falcon', '"', '\\', '\n', '\\n', '","', '":"', '"}', ',', ':', ' ', '😀', '\u0001', '"],"']
    const text = () => Array.from({ length: random.below(6) }, () => random.pick(bits)).join('')
    for (let round = 0; round < 300; round++) {
      const data = { [`k${text()}`]: text(), list: [1, text(), text()], inner: { is: null, text: text() } }
      const masked = JSON.stringify(data).replaceAll('falcon', '***')
      expect((await sentFor(masks, { content: JSON.stringify(data) })).content).toBe(masked)
    }
    const unquote = (seen) => ({ replace: seen.replace('"falcon"', 'it') })
    const data = { at: new Date(0), body: 'We say\n"falcon".' }
    const bridge = new ToolBridge({ tools: [toolOf(() => data)], middleware: [guardrail({ toolResult: unquote })] })
    expect(await bridge.call('lookup', {})).toEqual({ at: new Date(0), body: 'We say\nit.' })
  })

  it('are replaced once', async () => {
    const { kept, sent } = await resultOf(
      (text) => ({ replace: `<data>${text}</data>` }),
      () => 'Sunny',
    )
    expect([kept.content, sent.content]).toEqual(Array(2).fill('<data>Sunny</data>'))
  })

  it('are checked in the request if a layer has answered for the tool', async () => {
    const { sent } = await resultOf(blocks, () => 'Sunny', { name: 'layer', handle: () => 'falcon' })
    expect(sent).toMatchObject({ isError: true, content: expect.stringContaining('a codename') })
  })

  it("do not share a verdict with another tool's", async () => {
    const provider = model()
    const toolResult = (_, { tool }) => (tool === 'fetch' ? { block: 'a stranger' } : undefined)
    const wrapped = through([guardrail({ toolResult })], provider)
    for (const name of ['lookup', 'fetch']) {
      const asked = { role: 'assistant', content: '', toolCalls: [{ id: 'c', name, arguments: {} }] }
      await wrapped.complete({ messages: [asked, { role: 'tool', toolCallId: 'c', content: 'Same' }] })
    }
    expect(provider.calls.map(({ request }) => request.messages[1].isError)).toEqual([undefined, true])
  })

  it('stay data for the caller of a bridge', async () => {
    const bridgeWith = (toolResult) =>
      new ToolBridge({ tools: [toolOf(() => ({ plan: 'falcon' }))], middleware: [guardrail({ toolResult })] })
    expect(await bridgeWith(masks).call('lookup', {})).toEqual({ plan: '***' })
    expect(await failureOf(bridgeWith(blocks).call('lookup', {}))).toMatchObject({ code: 'BLOCKED' })
  })
})

describe('with redaction', () => {
  const noEmail = (text) => (text.includes(EMAIL) ? { block: 'an address' } : undefined)
  const agentWith = (options, provider = scriptedProvider([CALL, ({ messages }) => messages.at(-1).content])) =>
    new Agent({
      provider,
      tools: [toolOf(() => `Write to ${EMAIL} about falcon`)],
      middleware: [guardrail(options), createRedactionMiddleware()],
    })

  it('a check that waits sees only placeholders, and they survive its replacements', async () => {
    const check = vi.fn(async (text) => masks(text))
    const events = await collect(agentWith({ input: check, toolResult: check, output: check }).stream(`I am ${EMAIL}`))
    expect(textsOf(check).join()).toMatch(
      /^I am \[EMAIL_\w+\],Write to \[EMAIL_\w+\] about falcon,Write to \[EMAIL_\w+\] about \*\*\*$/,
    )
    expect(JSON.stringify(events.at(-1))).toContain(`Write to ${EMAIL} about ***`)
  })

  it.each(['input', 'output'])('an %s check that answers at once is not fooled by them', async (stage) => {
    expect((await failureOf(collect(agentWith({ [stage]: noEmail }).stream(`I am ${EMAIL}`)))).reason).toBe(
      'an address',
    )
  })

  it('what such a check gives back is redacted again', async () => {
    const provider = scriptedProvider(['Hi'])
    await agentWith({ input: masks }, provider).run(`falcon is ${EMAIL}`)
    expect(provider.requests[0].messages[0].content).toMatch(/^\*\*\* is \[EMAIL_\w+\]$/)
  })

  it('such a check can replace a value in a stream', async () => {
    const provider = streamingModel(async function* ({ messages }) {
      yield* `${FILLER}${messages[0].content} ${FILLER}`
      yield STOP
    })
    const output = (text) => ({ replace: text.replaceAll(EMAIL, 'someone') })
    const { text } = await hear(
      [createRedactionMiddleware(), guardrail({ output })],
      provider,
      ask(`${EMAIL} ${FILLER} bob@example.com`),
    )
    expect(text).toBe(`${FILLER}someone ${FILLER} bob@example.com ${FILLER}`)
  })

  it('`redacted` settles it either way', async () => {
    const [shown, kept] = [vi.fn(async () => {}), vi.fn()]
    await agentWith({ input: shown, redacted: false }).run(EMAIL)
    await agentWith({ input: kept, redacted: true }).run(EMAIL)
    expect([textsOf(shown), textsOf(kept)]).toEqual([[EMAIL], [expect.stringMatching(/^\[EMAIL_/)]])
  })
})

describe('other ways in', () => {
  it('the manual methods check input, replies, hits and tool results', async () => {
    const pipeline = composeMiddleware([
      createCacheMiddleware(),
      guardrail({ input: masks, output: masks, toolResult: blocks }),
    ])
    const context = await pipeline.runBeforeRequest(contextOf('falcon', { request: ask('A falcon') }))
    expect([context.messages[0].content, context.request.messages[0].content]).toEqual(['***', 'A ***'])
    expect((await pipeline.runAfterResponse(reply('falcon'), context)).content).toBe('***')
    const again = await pipeline.runBeforeRequest(contextOf('falcon', { request: ask('A falcon') }))
    expect(again.metadata.__cachedResponse.content).toBe('***')
    const result = await pipeline.runOnToolResult({ toolCallId: 'c', result: 'falcon' }, context)
    expect(result).toEqual({ toolCallId: 'c', result: null, error: expect.stringContaining('a codename') })
  })

  it('a reply is checked even if its context is unknown', async () => {
    const pipeline = composeMiddleware([{ name: 'hook', beforeRequest() {} }, guardrail({ output: blocks })])
    expect((await failureOf(pipeline.runAfterResponse(reply('falcon'), contextOf()))).code).toBe('BLOCKED')
  })

  it('a provider that cannot stream, and a stream that a hook holds, are checked whole', async () => {
    const holder = { name: 'holder', streaming: 'hold', afterResponse() {} }
    expect(
      (
        await hear(
          [guardrail({ output: masks })],
          model(() => reply('falcon', { usage: usage(1, 1) })),
        )
      ).text,
    ).toBe('***')
    expect(textOf((await hear([guardrail({ output: masks }), holder], saying(['fal', 'con']))).chunks)).toBe('***')
  })

  it("a sub-agent runs under its parent's guardrails", async () => {
    const inner = scriptedProvider([CALL, 'Found.'])
    const helper = new Agent({ name: 'helper', provider: inner, tools: [toolOf(() => 'falcon')] })
    const provider = scriptedProvider([
      { toolCalls: [{ name: 'delegate_to_helper', arguments: { task: 'Look' } }] },
      'Done.',
    ])
    await new Agent({ provider, middleware: [guardrail({ toolResult: masks }), agents({ agents: [helper] })] }).run(
      'Hello',
    )
    expect(inner.requests[1].messages.at(-1).content).toBe('***')
  })

  it('`recall` finds only what has passed', async () => {
    const provider = scriptedProvider([{ toolCalls: [{ name: 'recall', arguments: { ref: 0 } }] }, 'Done.'])
    const middleware = [createContextMiddleware(), guardrail({ input: masks, toolResult: masks })]
    await new Agent({ provider, middleware }).run('I am falcon')
    expect(provider.requests[1].messages.at(-1).content).toContain('I am ***')
  })
})
