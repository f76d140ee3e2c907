import { Agent, type AgentOptions, type Message } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { expect, it } from 'vitest'
import { calling, recording } from '../approval/fixtures'
import { seeded } from '../filesystem/workspace.js'

const user = (content: string): Message => ({ role: 'user', content })
/** The estimate for "word " is 62/64 of a token. */
const words = (count: number): string => 'word '.repeat(count)
const wordsIn = (messages: Message[]): number => messages.reduce((sum, { content }) => sum + content.length / 5, 0)

type Use = [id: string, content: string, name?: string, args?: Record<string, unknown>]

const step = (...uses: Use[]): Message[] => [
  {
    role: 'assistant',
    content: '',
    toolCalls: uses.map(([id, , name = 'look', args = {}]) => ({ id, name, arguments: args })),
  },
  ...uses.map(([toolCallId, content]): Message => ({ role: 'tool', content, toolCallId })),
]
const steps = (count: number, size: number): Message[] =>
  Array.from({ length: count }, (_, at) => step([`call${at}`, words(size)])).flat()

async function sent(input: Message[], memory: AgentOptions['memory']): Promise<Message[]> {
  const provider = scriptedProvider(['Done.'])
  await new Agent({ provider, memory, systemPrompt: 'Rules' }).run(input)
  return provider.requests[0]?.messages as Message[]
}

it('sends the task and the end of a long turn when the user answers', async () => {
  const history = [user('Task'), ...steps(120, 1500), { role: 'assistant', content: 'Shall I?' } as const, user('Yes')]
  const messages = await sent(history, { maxTokens: 100_000 })
  expect(messages.slice(0, 2).map(({ content }) => content)).toEqual(['Rules', 'Task'])
  expect(messages.slice(2)).toEqual(history.slice(2 - messages.length))
  expect(wordsIn(messages)).toBeGreaterThan(75_000)
  expect(wordsIn(messages) * (62 / 64)).toBeLessThan(100_000)
})

it.each([{ maxTokens: 20_000 }, { maxMessages: 120 }])(
  'keeps the prefix for many steps with %j, and in the next run',
  async (memory) => {
    const provider = scriptedProvider([...Array(120).fill(calling(['look'])), 'Done.'])
    const tools = [recording('look', undefined, () => words(300))]
    const { messages } = await new Agent({ provider, tools, memory, maxIterations: 121, systemPrompt: 'Rules' }).run(
      'Task',
    )
    const requests = provider.requests.map((request) => request.messages)
    const starts = requests.slice(1).map((request) => request[2]?.toolCalls?.[0]?.id)
    expect(new Set(starts).size).toBeGreaterThan(2)
    expect(new Set(starts).size).toBeLessThanOrEqual(6)
    expect(await sent(messages.slice(0, -1), memory)).toEqual(requests.at(-1))
  },
)

it('counts images', async () => {
  const photo: Message = { ...user('See'), parts: [{ type: 'image', url: 'https://example.com/a.png' }] }
  const { length } = (await sent(Array(50).fill(photo), { maxTokens: 5000 })).slice(1)
  expect([3, 4]).toContain(length)
})

it('keeps the latest load of a skill, without the bulk beside it', async () => {
  const load = (id: string, file?: string): Use => [id, `Text of ${id}`, 'use_skill', { skillName: 'pdf', file }]
  const loading = [...step(load('first')), ...step(load('second'), ['bulk', words(900)]), ...step(load('file', 'a.md'))]
  const messages = await sent([user('Earlier'), ...loading, user('Task'), ...steps(30, 300)], { maxTokens: 3000 })
  expect(messages.slice(0, 6).map(({ role, content }) => [role, content])).toEqual([
    ['system', 'Rules'],
    ['user', '[Left out to save space.]'],
    ['assistant', ''],
    ['tool', 'Text of second'],
    ['tool', '[Left out to save space.]'],
    ['user', 'Task'],
  ])
})

it('puts a notice in place of an earlier request that is too large, and keeps the work on it', async () => {
  const messages = await sent([user(words(5000)), ...steps(3, 10), user('More')], { maxTokens: 1000 })
  expect(messages.slice(1)).toEqual([user('[Left out to save space.]'), ...steps(3, 10), user('More')])
})

it('sends a well-formed conversation within its limits, whatever the history', async () => {
  const random = seeded(7)
  for (let round = 0; round < 150; round++) {
    const use = (id: string): Use =>
      random.below(6) ? [id, words(random.below(400))] : [id, words(200), 'use_skill', { skillName: random.below(4) }]
    const rest = Array.from({ length: random.below(40) }, (_, at) =>
      random.below(5)
        ? step(...[`a${at}`, `b${at}`].slice(random.below(2)).map(use))
        : [user(words(random.below(900)))],
    )
    const history = [user('First'), ...rest.flat(), user('Last'), ...step(['end', 'End'])]
    const memory = { maxTokens: 200 + random.below(6000), maxMessages: 4 + random.below(50) }
    const messages = await sent(history, memory)
    expect(messages[1]?.role).toBe('user')
    expect(messages.slice(-3)).toEqual(history.slice(-3))
    expect(messages.filter(({ content }) => content.includes('cancelled'))).toEqual([])
    expect(messages.length).toBeLessThanOrEqual(memory.maxMessages)
    expect(wordsIn(messages) * (62 / 64)).toBeLessThanOrEqual(memory.maxTokens)
  }
})
