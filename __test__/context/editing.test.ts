import { Agent, composeMiddleware, countTokens, createContextMiddleware, type Message } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it } from 'vitest'
import { seeded } from '../filesystem/workspace.js'
import { lines, model, RULES, sent, step, steps, textOf, unmarked, user } from './fixtures.js'

const PHOTO = { type: 'image', url: 'https://example.com/a.png' } as const

async function recalled(history: Message[], args: Record<string, unknown>): Promise<Message> {
  const provider = scriptedProvider([{ toolCalls: [{ name: 'recall', arguments: args }] }, 'Done.'])
  await new Agent({ provider, middleware: [createContextMiddleware()] }).run(history)
  return provider.requests[1]?.messages.at(-1) as Message
}

describe('what is sent', () => {
  it('is all of a short conversation', async () => {
    const history = [RULES, user('Task'), ...steps(20, 15)]
    expect(unmarked(await sent(history))).toEqual(history)
  })

  it('is the start and end of a huge result, from when it first appears', async () => {
    const history = [user('Task'), ...step('big', lines('log', 150_000))]
    const { content } = (await sent(history)).at(-1) as Message
    expect(content).toMatch(
      /^log has some words on line 0\n.*\n\[\d+ characters left out: recall ref 2, offset \d+\]\nlog has.*149999\n$/s,
    )
    expect(countTokens({ messages: [user(content)] })).toBeLessThanOrEqual(4000)
    expect((await sent([...history, ...steps(1)]))[2]?.content).toBe(content)
  })

  it('keeps the system prompt, the user, skills and five steps, and leaves the history as it was', async () => {
    const skill = step('skill', lines('skill', 900), 'use_skill', { skillName: 'pdf' })
    const history = [RULES, user('Task'), ...steps(5), ...skill, user('Also this'), ...steps(200, 150, 5)]
    const before = structuredClone(history)
    const messages = unmarked(await sent(history))
    expect(messages.slice(0, 5)).toEqual([RULES, user('Task'), ...skill, user('Also this')])
    expect(messages[5]?.content).toMatch(/^\[Automatic note.*\n\d+ look \{\}$/s)
    expect(messages.slice(-10)).toEqual(history.slice(-10))
    expect(countTokens({ messages })).toBeLessThan(countTokens({ messages: history }) / 8)
    expect(history).toEqual(before)
  })

  it('has stubs for old results, images and long arguments', async () => {
    const [call, result] = step('w', 'Saved', 'write', { path: 'a.ts', text: lines('code', 300) }) as [Message, Message]
    const history = [user('Task'), call, { ...result, parts: [PHOTO] }, ...steps(12, 300)]
    const messages = await sent(history, [createContextMiddleware({ maxTokens: 40_000 })])
    expect(messages[1]?.toolCalls?.[0]?.arguments).toEqual({
      path: 'a.ts',
      text: expect.stringMatching(/^code.{0,140}ref 1\]$/s),
    })
    expect(messages[2]).toMatchObject({ content: 'Saved\n[1 attachments left out: recall ref 2]', parts: [] })
    expect(messages[4]?.content).toMatch(/^file0.{0,140}\[\d+ characters left out: recall ref 4\]$/s)
  })

  it('is the same in a new process as in one that has seen every step, and mostly extends the last', async () => {
    const history = [RULES, user('Task'), ...steps(90)]
    const context = [createContextMiddleware()]
    let [before, edits] = ['', 0]
    for (let end = 2; end <= history.length; end += 2) {
      const messages = await sent(history.slice(0, end), context)
      if (end % 20 === 0) expect(await sent(structuredClone(history.slice(0, end)))).toEqual(messages)
      if (!textOf(unmarked(messages)).startsWith(before)) edits++
      before = textOf(unmarked(messages)).slice(0, -1)
    }
    expect(edits).toBeGreaterThan(3)
    expect(edits).toBeLessThan(12)
  })

  it('follows an edit of the history in place', async () => {
    const history = [user('Task'), ...step('w', 'Saved', 'write', { text: lines('draft', 300) }), ...steps(14, 300)]
    const context = [createContextMiddleware({ maxTokens: 40_000 })]
    expect(textOf(await sent(history, context))).toMatch(/draft[^"]*left out/)
    Object.assign(history[1]?.toolCalls?.[0]?.arguments ?? {}, { text: lines('final', 300) })
    expect(await sent(history, context)).toEqual(await sent(history, [createContextMiddleware({ maxTokens: 40_000 })]))
  })

  it('is not edited for cost where the model has no way to recall', async () => {
    const history = [user('Task'), ...steps(40)]
    const noTools = { name: 'no tools', beforeRequest: (context) => ({ ...context, tools: [] }) }
    expect(unmarked(await sent(history, [noTools, createContextMiddleware()]))).toEqual(history)
  })

  it("is not edited for cost where `recall` is a tool of the caller's own", async () => {
    const history = [user('Task'), ...steps(40)]
    const tools = [{ name: 'recall', description: 'Remembers the user', parameters: {}, execute() {} }]
    expect(unmarked(await sent(history, undefined, { tools }))).toEqual(history)
  })

  it('leaves whole a result whose call only the vendor holds', async () => {
    const result: Message = { role: 'tool', content: lines('log', 2000), toolCallId: 'earlier' }
    expect(unmarked(await sent([result]))).toEqual([result])
  })

  it('is edited for the manual methods too', async () => {
    const pipeline = composeMiddleware([createContextMiddleware()])
    const messages = [user('Task'), ...steps(60)]
    const context = { messages, tools: [...pipeline.tools], systemPrompt: 'Rules', metadata: {}, request: { messages } }
    const prepared = await pipeline.runBeforeRequest(context)
    expect(unmarked(prepared.messages)).toEqual(unmarked(await sent([RULES, ...messages])).slice(1))
    expect(prepared.request.messages).toEqual(prepared.messages)
  })
})

describe('the window', () => {
  it("is the model's own, less its tools and its reply", async () => {
    const provider = model(undefined, 'gpt-4')
    const tools = [{ name: 'look', description: lines('tool', 200), parameters: {}, execute() {} }]
    const messages = [user('Task'), ...steps(8)]
    await composeMiddleware([createContextMiddleware()]).wrap(provider).complete({ messages, tools, maxTokens: 3000 })
    expect(countTokens(provider.requests[0] as never)).toBeLessThan(8192 - 3000)
  })

  it('is not given up to a limit for the reply that is larger than it', async () => {
    const history = [user('Task'), ...steps(5)]
    const messages = await sent(history, [createContextMiddleware({ maxTokens: 12_000 })], { maxTokens: 16_384 })
    expect(unmarked(messages)).toEqual(history)
  })

  it('holds any history, with each call beside its results', async () => {
    const random = seeded(3)
    for (let round = 0; round < 60; round++) {
      const size = (): number => (random.below(15) ? random.below(200) : random.below(8000))
      const turn = (at: number): Message[] => {
        if (random.below(5) === 0)
          return [{ role: 'assistant', content: lines('reply', size()) }, user(lines('ask', size()))]
        const ids = [`a${at}`, `b${at}`, `c${at}`].slice(random.below(3))
        const name = random.below(12) ? 'look' : 'use_skill'
        const toolCalls = ids.map((id) => ({ id, name, arguments: { text: lines(id, size()) } }))
        const parts = random.below(8) ? undefined : [PHOTO]
        const results = ids.map((id): Message => ({ role: 'tool', content: lines(id, size()), toolCallId: id, parts }))
        return [{ role: 'assistant', content: '', toolCalls }, ...results]
      }
      const history = [RULES, user('Task'), ...Array.from({ length: random.below(40) }, (_, at) => turn(at)).flat()]
      const maxTokens = 2000 + random.below(30_000)
      const messages = await sent(history, [createContextMiddleware({ maxTokens })])
      expect(countTokens({ messages })).toBeLessThan(maxTokens)
      expect(unmarked(messages).slice(0, 2)).toEqual([RULES, user('Task')])
      const calls = messages.flatMap(({ toolCalls = [] }) => toolCalls.map(({ id }) => id))
      expect(messages.flatMap(({ toolCallId }) => toolCallId ?? [])).toEqual(calls)
      expect(messages.at(-1)?.content.slice(-20)).toContain(
        history.at(-1)?.parts ? '' : history.at(-1)?.content.slice(-20),
      )
    }
  })

  it('takes a history that is longer than any request may be', async () => {
    const huge = lines('log', 200_000)
    const messages = await sent([user('Task'), ...step('a', huge), ...step('b', huge), ...step('c', huge)])
    expect(countTokens({ messages })).toBeLessThan(13_000)
  })
})

describe('marks', () => {
  const places = (messages: Message[]): number[] => messages.flatMap(({ cacheMark }, at) => (cacheMark ? at : []))

  it('follow the system prompt, the task and the last message', async () => {
    expect(places(await sent([RULES, user('Task'), ...steps(2)]))).toEqual([0, 1, 5])
  })

  it("leave the caller's own, and last as long as those after them", async () => {
    const own = [user('A'), user('B')].map((message): Message => ({ ...message, cacheMark: { ttl: '1h' } }))
    const messages = await sent([RULES, ...own, ...steps(2)])
    expect(messages.flatMap(({ cacheMark }) => cacheMark ?? [])).toEqual([
      { ttl: '1h' },
      { ttl: '1h' },
      { ttl: '1h' },
      {},
    ])
  })
})

describe('recall', () => {
  const log = `${lines('log', 1500)}The vault code is 4711.\n${lines('later', 1500)}`
  const history = [user('Task'), ...step('big', log), ...steps(60)]

  it('gives all of a folded result back, page by page', async () => {
    let [text, offset] = ['', 0]
    while (offset < log.length) {
      const [, page, next] =
        /^(.*)\n\[(?:The rest: recall ref 2, offset (\d+)|The end of ref 2), of \d+ characters\]$/s.exec(
          (await recalled(history, { ref: 2, offset })).content,
        ) as string[]
      text += page
      offset = Number(next ?? log.length)
    }
    expect(text).toBe(log)
  })

  it('finds the passage with the rarest words first, in results and in arguments', async () => {
    expect((await recalled(history, { query: 'line with the Vault code' })).content).toMatch(
      /^\[ref 2, offset \d+\]\n[^[]*is 4711/,
    )
    const written = [user('Task'), ...step('w', 'Saved', 'write', { text: 'a (b+) "c"' }), ...steps(60)]
    expect((await recalled(written, { query: '(b+)' })).content).toContain('text: a (b+) "c"')
  })

  it('gives images back', async () => {
    const [call, result] = step('shot', 'A screenshot') as [Message, Message]
    expect(
      (await recalled([user('Task'), call, { ...result, parts: [PHOTO] }, ...steps(60)], { ref: 2 })).parts,
    ).toEqual([PHOTO])
  })

  it('says what is wrong with a call', async () => {
    expect((await recalled(history, { ref: 9000 })).content).toContain('no ref 9000')
    expect((await recalled(history, { query: 'zebra' })).content).toContain('Nothing matches')
    expect(await recalled(history, {})).toMatchObject({ isError: true, content: expect.stringContaining('`query`') })
  })

  it('reads only its own conversation, even beside one that begins alike', async () => {
    const provider = {
      name: 'test',
      async complete({ messages }) {
        const last = messages.at(-1)
        if (last.toolCallId === 'r') return { id: 'end', content: last.content, finishReason: 'stop' } as const
        const toolCalls = [{ id: 'r', name: 'recall', arguments: { query: 'secret' } }]
        return { id: 'ask', content: '', toolCalls, finishReason: 'tool_calls' } as const
      },
    }
    const agent = new Agent({ provider, middleware: [createContextMiddleware()] })
    const run = (name: string) =>
      agent.run([user('Task'), ...steps(2), ...step('s', `secret of ${name}`), ...steps(40, 150, 2)])
    const answers = await Promise.all([run('Ada'), run('Bob')])
    expect(answers.map(({ content }) => content.match(/Ada|Bob/g))).toEqual([['Ada'], ['Bob']])
  })
})

it('lets a tool have a note that a file has quoted', async () => {
  const text = 'It says [120 characters left out: recall ref 3]'
  const written: unknown[] = []
  const tools = [{ name: 'write', description: '', parameters: {}, execute: (args) => written.push(args.text) }]
  const provider = scriptedProvider([{ toolCalls: [{ name: 'write', arguments: { text } }] }, 'Done.'])
  await new Agent({ provider, tools, middleware: [createContextMiddleware()] }).run([user('Task'), ...step('a', text)])
  expect(written).toEqual([text])
})

it('counts text, tools and images', () => {
  const messages = [user('word '.repeat(1000))]
  const text = countTokens({ messages })
  expect(text).toBeCloseTo(975, -2)
  expect(countTokens({ messages: [{ ...user(messages[0]?.content as string), parts: [PHOTO] }] })).toBe(text + 1000)
  expect(countTokens({ messages, tools: [...createContextMiddleware().tools] as never })).toBeGreaterThan(text + 50)
  expect(() => countTokens({ messages: [{ role: 'user' }] } as never)).toThrow('`messages[0].content`')
})

it.each([{ maxTokens: 0 }, { summarize: 'gpt-5' }, { store: {} }, { window: 1 }])(
  'refuses the option %j',
  (options) => {
    expect(() => createContextMiddleware(options as never)).toThrow(
      new RegExp(`createContextMiddleware.*\`${Object.keys(options)}\``),
    )
  },
)
