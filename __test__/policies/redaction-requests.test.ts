/** What redaction covers, through the doors that need no framework. */

import {
  Agent,
  composeMiddleware,
  createCacheMiddleware,
  createFallbackMiddleware,
  createRedactionMiddleware,
  defineTool,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it } from 'vitest'
import { z } from 'zod'
import { ask, collect, model, reply, STOP, streamingModel, textOf, through } from '../support/calls'
import { seeded } from '../support/random.mjs'

const EMAIL = 'ann+x@example.com'
const CARD = '4111111111111111'
const PEM = `-----BEGIN PRIVATE KEY-----\n${'MIIE'.repeat(16)}\n-----END PRIVATE KEY-----`
const LOST = '[EMAIL_bcdfghjk]'

const placeholderIn = (value, label = 'EMAIL') => new RegExp(`\\[${label}_[a-z]{8}\\]`).exec(JSON.stringify(value))[0]
const base64 = (text, encoding = 'utf8') => Buffer.from(text, encoding).toString('base64')

async function sentFor(request, middleware = [createRedactionMiddleware()]) {
  const provider = model()
  await through(middleware, provider).complete(request)
  return provider.calls[0].request
}

/** Runs an agent whose tool `act` gives `result`, and records the arguments of each run. */
async function runWith(replies, prompt, result = 'Done', middleware = [createRedactionMiddleware()]) {
  const received = []
  const execute = (args) => received.push(args) && result
  const provider = scriptedProvider([...replies, 'Bye.'])
  const tools = [defineTool({ name: 'act', description: '', parameters: {}, execute })]
  await new Agent({ provider, tools, middleware }).run(prompt)
  return { received, requests: provider.requests }
}

const act = (args) => (request) => ({ toolCalls: [{ name: 'act', arguments: args(request.messages) }] })

describe('a request', () => {
  const planted = () => ({
    messages: [
      { role: 'system', content: EMAIL },
      {
        role: 'user',
        content: EMAIL,
        parts: [{ type: 'file', data: 'JVBERi0=', mediaType: 'application/pdf', filename: EMAIL }],
      },
      {
        role: 'assistant',
        content: EMAIL,
        toolCalls: [{ id: 'c', name: 'act', arguments: { id: EMAIL, [EMAIL]: [new URL(`mailto:${EMAIL}`)] } }],
        parts: [
          { type: 'reasoning', text: EMAIL },
          { type: 'opaque', provider: 'p', data: { type: 'note', content: [{ text: EMAIL }] } },
        ],
      },
      { role: 'tool', content: EMAIL, toolCallId: 'c' },
    ],
    tools: [
      { name: 'act', description: EMAIL, parameters: { properties: { headers: { const: EMAIL } } }, execute() {} },
    ],
    providerOptions: { user: EMAIL, metadata: { user_id: CARD }, prompt: { variables: { id: CARD } } },
    responseFormat: { schema: { description: EMAIL } },
  })

  it('has no value left in any of its strings, for a fallback either, and the caller’s objects stay', async () => {
    const [request, spare] = [planted(), model()]
    const down = model(() => Promise.reject(Object.assign(new Error('Down'), { status: 500 })))
    await through([createFallbackMiddleware({ providers: [spare] }), createRedactionMiddleware()], down).complete(
      request,
    )
    for (const { calls } of [down, spare]) expect(JSON.stringify(calls[0].request)).not.toMatch(/@|4111/)
    expect(JSON.stringify(request)).toBe(JSON.stringify(planted()))
  })

  it('has none left in a context that is sent by hand', async () => {
    const { messages, tools, ...rest } = planted()
    const context = { messages, tools, systemPrompt: EMAIL, metadata: {}, request: { ...rest, messages, tools } }
    const prepared = await composeMiddleware([createRedactionMiddleware()]).runBeforeRequest(context)
    expect(JSON.stringify(prepared)).not.toMatch(/@|4111/)
  })

  it('keeps its ids, signatures, media and the credentials that are meant for the vendor', async () => {
    const key = `AKIA${'A2'.repeat(8)}`
    const parts = [
      { type: 'image', url: `https://example.com/${CARD}.png?sig=${key}` },
      { type: 'image', data: `ab/${key}/a`, mediaType: 'image/png' },
      { type: 'file', url: `data:application/pdf;base64,ab/${key}/a` },
      { type: 'reasoning', text: EMAIL, data: { signature: `a/${key}` } },
      { type: 'reasoning', text: '', data: { type: 'redacted_thinking', data: `a/${key}` } },
      { type: 'opaque', provider: 'p', data: { id: `rs_${CARD}`, encrypted_content: `a/${key}` } },
    ]
    const providerOptions = { mcp_servers: [{ authorization_token: key, headers: { 'x-key': key } }] }
    const request = { messages: [{ role: 'assistant', content: '', parts }], providerOptions }
    expect(await sentFor(request)).toMatchObject(request)
  })

  it.each([
    ['utf8', 'é\r\n'],
    ['latin1', 'é\r\n'],
    ['utf16le', '\ufeffé\r\n'],
  ])('has a text file in %s redacted in its own encoding', async (encoding, start) => {
    const data = base64(`${start}${EMAIL}`, encoding)
    const parts = [
      { type: 'file', data, mediaType: 'text/csv' },
      { type: 'file', data: Buffer.from(data, 'base64'), mediaType: 'application/json' },
      { type: 'file', url: `data:text/plain;base64,${data}` },
    ]
    const [sent] = (await sentFor({ messages: [{ role: 'user', content: EMAIL, parts }] })).messages
    const expected = base64(`${start}${sent.content}`, encoding)
    expect([sent.parts[0].data, sent.parts[1].data.toString('base64'), sent.parts[2].url]).toEqual([
      expected,
      expected,
      `data:text/plain;base64,${expected}`,
    ])
  })

  it('offers a tool’s schema redacted, and validates with the real one', async () => {
    const received = []
    const parameters = z.object({ to: z.enum([EMAIL]).transform((to) => [to]) })
    const tools = [defineTool({ name: 'act', description: '', parameters, execute: (args) => received.push(args) })]
    const provider = scriptedProvider([
      (request) => ({ toolCalls: [{ name: 'act', arguments: { to: placeholderIn(request.tools) } }] }),
      'Bye.',
    ])
    await new Agent({ provider, tools, middleware: [createRedactionMiddleware()] }).run('Hello')
    expect(received).toEqual([{ to: [EMAIL] }])
    expect(JSON.stringify(provider.requests)).not.toContain(EMAIL)
  })

  it('gets the values of its options back on a cache hit', async () => {
    const provider = model(({ providerOptions }) => reply(providerOptions.note))
    const wrapped = through([createRedactionMiddleware(), createCacheMiddleware()], provider)
    const complete = async (note) => (await wrapped.complete({ ...ask('Hello'), providerOptions: { note } })).content
    expect([await complete(EMAIL), await complete(CARD), await complete(EMAIL)]).toEqual([EMAIL, CARD, EMAIL])
    expect(provider.calls).toHaveLength(2)
  })
})

describe('a value that was redacted', () => {
  it('is redacted wherever the model has put it', async () => {
    const name = (messages) => `customer_${placeholderIn(messages, 'CARD')}x_${placeholderIn(messages, 'PHONE')}_.txt`
    const { received, requests } = await runWith(
      [act((messages) => ({ name: name(messages) }))],
      `${CARD} 415-555-0132`,
    )
    expect(received).toEqual([{ name: `customer_${CARD}x_415-555-0132_.txt` }])
    expect(requests[1].messages[1].toolCalls[0].arguments).toEqual({ name: name(requests[0].messages) })
  })

  it('is redacted after the message that showed it to be a secret has been dropped', async () => {
    const provider = model(({ messages }) => reply(`It is ${messages[0].content.split('=')[1]}`))
    const wrapped = through([createRedactionMiddleware()], provider)
    const { content } = await wrapped.complete(ask('SESSION_SECRET=keyboardcat'))
    await wrapped.complete(ask(content))
    expect(content).toBe('It is keyboardcat')
    expect(provider.calls[1].request.messages[0].content).toMatch(/^It is \[SECRET_[a-z]{8}\]$/)
  })

  it('is found in a long conversation’s old messages, also those edited in place', async () => {
    const middleware = [createRedactionMiddleware()]
    const messages = Array.from({ length: 40 }, (_, at) => ({ role: 'user', content: `Message ${at}` }))
    messages[3].content = 'It may be keyboardcat'
    expect((await sentFor({ messages }, middleware)).messages).toEqual(messages)
    messages[5].content = EMAIL
    expect(JSON.stringify(await sentFor({ messages }, middleware))).not.toContain(EMAIL)
    messages.push({ role: 'user', content: 'SESSION_SECRET=keyboardcat' })
    for (const _ of [1, 2]) expect(JSON.stringify(await sentFor({ messages }, middleware))).not.toMatch(/@|keyboardcat/)
  })
})

describe('a value comes back', () => {
  it('from an object result, as it is in arguments and escaped in JSON', async () => {
    const write = act((messages) => {
      const [key, user] = [placeholderIn(messages, 'PRIVATE_KEY'), placeholderIn(messages)]
      return { key, user, file: JSON.stringify({ key }) }
    })
    const result = { key: PEM, user: 'CORP\\bob@corp.com' }
    const { received, requests } = await runWith([act(() => ({})), write], 'Hello', result)
    expect(received[1]).toEqual({ key: PEM, user: 'bob@corp.com', file: JSON.stringify({ key: PEM }) })
    expect(JSON.stringify(requests)).not.toMatch(/MIIE|bob/)
  })

  it('however it is spelled and a stream cuts it', async () => {
    const random = seeded(5)
    const answer = (email, key) => {
      const bare = email.slice(1, -1)
      return `${email.toUpperCase()} ${bare}, (${bare.toLowerCase()}) ?to=${encodeURIComponent(email)} {"a":"\\"","key":"${key}"} ${key} email`
    }
    const expected = `${EMAIL} ${EMAIL}, (${EMAIL}) ?to=${encodeURIComponent(EMAIL)} {"a":"\\"","key":${JSON.stringify(PEM)}} ${PEM} email`
    const answerTo = ({ messages }) => answer(placeholderIn(messages), placeholderIn(messages, 'PRIVATE_KEY'))
    const redaction = createRedactionMiddleware()
    const whole = through(
      [redaction],
      model((request) => reply(answerTo(request))),
    )
    expect((await whole.complete(ask(`${EMAIL} ${PEM}`))).content).toBe(expected)
    for (let run = 0; run < 60; run++) {
      const provider = streamingModel(function* (request) {
        for (let rest = answerTo(request), size = 0; rest !== ''; rest = rest.slice(size)) {
          size = 1 + random.below(1 + run)
          yield rest.slice(0, size)
        }
        yield STOP
      })
      expect(textOf(await collect(through([redaction], provider).stream(ask(`${EMAIL} ${PEM}`))))).toBe(expected)
    }
  })

  it('in reasoning, unless that is signed', async () => {
    const thought = (text, data) => ({ type: 'reasoning', text, data })
    const provider = model(({ messages: [{ content }] }) => ({
      ...reply(''),
      parts: [thought(content), thought(content, { signature: 's' })],
    }))
    const { parts } = await through([createRedactionMiddleware()], provider).complete(ask(EMAIL))
    expect(parts.map(({ text }) => text)).toEqual([EMAIL, placeholderIn(provider.calls[0].request)])
  })
})

describe('a placeholder without a value', () => {
  it.each([LOST, LOST.toUpperCase(), 'mailto:EMAIL_bcdfghjk', encodeURIComponent(LOST)])(
    'keeps a tool from running, and the model is told: %s',
    async (to) => {
      const { received, requests } = await runWith([act(() => ({ to: [to] })), act(() => ({ to }))], `Mail ${LOST}`)
      expect(received).toEqual([])
      expect(requests[1].messages.at(-1)).toMatchObject({
        isError: true,
        content: expect.stringContaining('placeholder'),
      })
    },
  )

  it('is refused in a reply that is reported by hand after a restart', async () => {
    const context = { messages: [], tools: [], metadata: {}, request: { messages: [] } }
    const given = { ...reply(''), toolCalls: [{ id: 'c', name: 'act', arguments: { to: LOST } }] }
    const { toolCalls } = await composeMiddleware([createRedactionMiddleware()]).runAfterResponse(given, context)
    expect(toolCalls[0].invalidArguments).toContain('placeholder')
    expect(JSON.stringify(toolCalls)).not.toContain(LOST)
  })

  it('is text like any other in a file that a tool has read', async () => {
    const { received } = await runWith([act(() => ({})), act(() => ({ text: LOST }))], 'Hello', `Such as ${LOST}`)
    expect(received[1]).toEqual({ text: LOST })
  })

  it('is left to the redaction of a call round this one', async () => {
    const provider = scriptedProvider([act((messages) => ({ to: messages[0].content }))])
    const nested = through([createRedactionMiddleware()], through([createRedactionMiddleware()], provider))
    expect((await nested.complete(ask(EMAIL))).toolCalls[0].arguments).toEqual({ to: EMAIL })
  })

  it('reaches the tool if nothing is to be restored', async () => {
    const middleware = [createRedactionMiddleware({ restore: false })]
    const { received } = await runWith([act((messages) => ({ to: messages[0].content }))], EMAIL, '', middleware)
    expect(received).toEqual([{ to: expect.stringMatching(/^\[EMAIL_/) }])
  })
})
