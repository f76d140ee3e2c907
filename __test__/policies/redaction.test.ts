import { Agent, createCacheMiddleware, createRedactionMiddleware, defineTool } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it } from 'vitest'
import { ask, collect, model, reply, STOP, streamingModel, textOf, through } from '../support/calls'
import { seeded } from '../support/random.mjs'

const echo = () => model(({ messages }) => reply(messages.at(-1).content))
const PLACEHOLDER = /\[([A-Z_]+)_[a-z]{8,}\]/g

/** What the provider sees of `text`, with the ids taken out of the placeholders. It also checks the way back. */
async function seen(text, options) {
  const provider = echo()
  expect((await through([createRedactionMiddleware(options)], provider).complete(ask(text))).content).toBe(text)
  return provider.calls[0].request.messages[0].content.replace(PLACEHOLDER, '<$1>')
}

const pem = (body, end = '\n-----END RSA PRIVATE KEY-----') => `-----BEGIN RSA PRIVATE KEY-----\n${body}${end}`

describe('what is redacted', () => {
  it.each([
    [`sk-proj-${'a1B'.repeat(12)}`, 'API_KEY'],
    [`sk-ant-api03-${'x_Y-'.repeat(9)}z`, 'API_KEY'],
    [`AIza${'b'.repeat(35)}`, 'API_KEY'],
    [`AKIA${'A2'.repeat(8)}`, 'API_KEY'],
    [`ghp_${'c'.repeat(36)}`, 'API_KEY'],
    [pem('MIIEow\r\nIBAAKC=='), 'PRIVATE_KEY'],
    [pem('A'.repeat(64), ''), 'PRIVATE_KEY'],
    ['ann.o’neil+x@mail.example.co.uk'.replace('’', "'"), 'EMAIL'],
    ['josé@example.com', 'EMAIL'],
    ['+44 20 7946 0958', 'PHONE'],
    ['+14155550132', 'PHONE'],
    ['(415) 555-0132', 'PHONE'],
    ['415-555-0132', 'PHONE'],
    ['020 7946 0958', 'PHONE'],
    ['4111 1111 1111 1111', 'CARD'],
    ['4111-1111-1111-1111', 'CARD'],
    ['378282246310005', 'CARD'],
    ['GB82 WEST 1234 5698 7654 32', 'IBAN'],
    ['DE89370400440532013000', 'IBAN'],
  ])('%s', async (value, label) => {
    expect(await seen(`😀 见${value}, é\ud83d ${value}.`)).toBe(`😀 见<${label}>, é\ud83d <${label}>.`)
  })

  it('finds the secrets of a .env file, and a key after a colour code or %20', async () => {
    const key = `sk-${'a1B'.repeat(8)}`
    const env = `PORT=3000\nAWS_SECRET_ACCESS_KEY=${'aB3/'.repeat(10)}\nSESSION_SECRET=keyboardcat\n`
    expect(await seen(env)).toBe('PORT=3000\nAWS_SECRET_ACCESS_KEY=<SECRET>\nSESSION_SECRET=<SECRET>\n')
    expect(await seen(`\x1b[32m${key}\x1b[0m Bearer%20${key}`)).toBe('\x1b[32m<API_KEY>\x1b[0m Bearer%20<API_KEY>')
  })

  it('leaves coordinates, years and date stamps alone', async () => {
    const stamps = Array.from({ length: 60 }, (_, at) => `202503100930${String(at).padStart(2, '0')}_step.sql`)
    const text = ['+64.996447', '2015 2016 2017 2018 2019', ...stamps].join('\n')
    expect(await seen(text)).toBe(text)
  })

  it('finds a number that runs into its neighbours, or follows an escaped line break', async () => {
    expect(await seen('Order 2024 4111 1111 1111 1111 123')).toBe('Order 2024 <CARD> 123')
    expect(await seen('BE68 5390 0754 7034 EUR')).toBe('<IBAN> EUR')
    const json = JSON.stringify({ text: `a\n4111111111111111\tann@example.com\nsk-${'a'.repeat(20)}\n415-555-0132` })
    expect(await seen(json)).toBe('{"text":"a\\n<CARD>\\t<EMAIL>\\n<API_KEY>\\n<PHONE>"}')
  })

  it('finds a number wherever it stands in a long text', async () => {
    const values = { 'MT84 MALT 0110 0001 2345 MTLC AST0 01S': 'IBAN', '(415) 555-0132': 'PHONE', '+49301234': 'PHONE' }
    for (const [value, label] of Object.entries(values)) {
      for (let offset = 0; offset < 200; offset++) {
        const around = (middle) => `${'.'.repeat(offset)}${middle}${'见'.repeat(90)}`
        expect(await seen(around(value))).toBe(around(`<${label}>`))
      }
    }
  })

  it('leaves other text as it is', async () => {
    const text =
      '2024-01-15 10:30:00, v1.2.3, 192.168.1.10, 4111 1111 1111 1112, 1700000000000, task-management-system-overview, @ann, 3.4111111111111111 \0\ud83d'
    const provider = echo()
    const request = ask(text)
    await through([createRedactionMiddleware()], provider).complete(request)
    expect(provider.calls[0].request.messages[0]).toStrictEqual(request.messages[0])
  })

  it('takes the user’s patterns with their JavaScript meaning, and a choice of detectors', async () => {
    const patterns = { employeeId: /\be-\d{3}\b/i, tag: /<[a-z[]+\/>|{x}/ }
    expect(await seen('见E-123见 E-١٢٣ <a[/> {x} a@b.co', { patterns, detect: [] })).toBe(
      '见<EMPLOYEE_ID>见 E-١٢٣ <TAG> <TAG> a@b.co',
    )
    expect(await seen('ann@example.com/path', { patterns: [/com\/\w+/, /z*/] })).toBe('<EMAIL>')
    expect(() => createRedactionMiddleware({ patterns: [/(?<=a)b/] })).toThrow('linear time')
    expect(() => createRedactionMiddleware({ detect: ['emails'] })).toThrow('`detect`')
  })

  it.each([
    'a',
    '4 ',
    'a@',
    'a.',
    '+1',
    'GB82 ',
    'sk-',
    'eyJaaaaaaaaaa-',
    '-----BEGIN PRIVATE KEY-----',
    '[',
    `${'aB3/'.repeat(16)}\n`,
  ])('ends on a megabyte of %j', async (unit) => {
    expect(await seen(unit.repeat(2 ** 20 / unit.length), { patterns: [/(a+)+b/] })).toBeTypeOf('string')
  })
})

describe('placeholders', () => {
  const sentFor = async (redaction, text, principal) => {
    const provider = echo()
    await through([redaction], provider).complete(ask(text), { principal })
    return provider.calls[0].request.messages[0].content
  }

  it('are the same for a value in every call, and differ between values and principals', async () => {
    const redaction = createRedactionMiddleware()
    const [a, b, again] = (await sentFor(redaction, 'a@example.com b@example.com a@example.com', 'ann')).split(' ')
    expect([a === again, a === b]).toEqual([true, false])
    expect(await sentFor(redaction, 'b@example.com', 'ann')).toBe(b)
    expect(await sentFor(redaction, 'b@example.com', 'bob')).not.toBe(b)
  })

  it('are the same in two instances only with a shared secret', async () => {
    const twice = (options) =>
      Promise.all([1, 2].map(() => sentFor(createRedactionMiddleware(options), 'a@example.com')))
    expect([new Set(await twice()).size, new Set(await twice({ secret: 's' })).size]).toEqual([2, 1])
  })

  it('are never restored in another run', async () => {
    const redaction = createRedactionMiddleware()
    const stolen = await sentFor(redaction, 'a@example.com', 'ann')
    expect(
      (await through([redaction], echo()).complete(ask(`${stolen} b@example.com`), { principal: 'bob' })).content,
    ).toBe(`${stolen} b@example.com`)
  })

  it('stay without restore, and are all that the cache holds', async () => {
    const [cache, provider] = [createCacheMiddleware(), echo()]
    const contents = []
    for (const restore of [true, false, true]) {
      contents.push(
        (
          await through([cache, createRedactionMiddleware({ restore, secret: 's' })], provider).complete(
            ask('a@example.com'),
          )
        ).content,
      )
    }
    expect(contents).toEqual(['a@example.com', expect.stringMatching(PLACEHOLDER), 'a@example.com'])
    expect(provider.calls).toHaveLength(1)
  })

  it('cover an agent’s prompt, tool results and history, and tools get the real values', async () => {
    const received = []
    const execute = (args) => {
      received.push(args)
      return { phone: '415-555-0132' }
    }
    const provider = scriptedProvider([
      ({ messages }) => ({ toolCalls: [{ name: 'find', arguments: { who: [messages[1].content] } }] }),
      ({ messages }) => JSON.parse(messages.at(-1).content).phone,
    ])
    const tools = [defineTool({ name: 'find', description: '', parameters: {}, execute })]
    const agent = new Agent({
      provider,
      tools,
      systemPrompt: 'Ask boss@example.com',
      middleware: [createRedactionMiddleware()],
    })
    expect((await agent.run('ann@example.com')).content).toBe('415-555-0132')
    expect(received).toEqual([{ who: ['ann@example.com'] }])
    expect(JSON.stringify(provider.requests.map(({ messages }) => messages))).not.toMatch(/@|555/)
  })

  it('are restored however a stream cuts them', async () => {
    const random = seeded(3)
    const text = 'See [1], [A_b] and a@example.com[ or 4111 1111 1111 1111 [EMAIL_'
    for (let run = 0; run < 100; run++) {
      const provider = streamingModel(function* ({ messages }) {
        let rest = messages[0].content
        for (let size = 0; rest !== ''; rest = rest.slice(size)) {
          size = 1 + random.below(9)
          yield rest.slice(0, size)
        }
        yield STOP
      })
      const wrapped = through([createRedactionMiddleware(), createCacheMiddleware()], provider)
      const streams = await Promise.all([1, 2].map(() => collect(wrapped.stream(ask(text)))))
      expect([...streams, await collect(wrapped.stream(ask(text)))].map(textOf)).toEqual([text, text, text])
    }
  })
})

describe('a web token that never ends', () => {
  it('hides no key within it, and is not read again for each', async () => {
    const count = 20_000
    expect(await seen('eyJ-AKIAAAAAAAAAAAAAAAAA-'.repeat(count))).toBe('eyJ-<API_KEY>-'.repeat(count))
  })
})
