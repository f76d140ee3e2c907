import {
  Agent,
  composeMiddleware,
  LoopError,
  type LoopGuardOptions,
  loopGuard,
  type Message,
  type Tool,
  ToolOutput,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { expect, test } from 'vitest'

const TOLD = 'Repeating it again will end the run'

/** Each step is the calls of one reply, as `name` or `name:argument`. */
function play(steps: string[], options?: LoopGuardOptions, execute: Tool['execute'] = () => 'The same.') {
  const toCall = (text: string) => ({
    id: text,
    name: text.split(':')[0] as string,
    arguments: { value: text.split(':')[1] ?? '' },
  })
  const provider = scriptedProvider([...steps.map((step) => ({ toolCalls: step.split(' ').map(toCall) })), 'Done.'])
  const tools = ['a', 'b'].map((name) => ({ name, description: name, parameters: { type: 'object' }, execute }))
  const agent = new Agent({ provider, tools, maxIterations: 100, middleware: [loopGuard(options)] })
  const told = () =>
    provider.requests.flatMap(({ messages }, at) => (messages.at(-1)?.content.includes(TOLD) ? at : []))
  return { agent, provider, told }
}

const times = (count: number, ...steps: string[]): string[] => Array(count).fill(steps).flat()

test('tells a model that repeats a call, and ends the run if it goes on', async () => {
  const { agent, provider, told } = play(times(5, 'a'))
  const error = (await agent.run('Go.').catch((thrown: unknown) => thrown)) as LoopError
  expect(error).toBeInstanceOf(LoopError)
  expect(error).toMatchObject({ code: 'LOOP_DETECTED', tool: 'a' })
  expect([told(), provider.requests.length]).toEqual([[4], 5])
  expect((await agent.run([...error.messages, { role: 'user', content: 'Stop.' }])).content).toBe('Done.')
})

test('a model that heeds the warning goes on, which stays in later requests and out of the history', async () => {
  const { agent, provider, told } = play(['a', 'a', 'b'], { maxRepeats: 1 })
  expect(JSON.stringify((await agent.run('Go.')).messages)).not.toContain(TOLD)
  expect(told()).toEqual([2])
  expect(provider.requests[3]?.messages.slice(0, 5)).toEqual(provider.requests[2]?.messages)
})

test.each([
  ['a cycle of calls', times(9, 'a:1', 'b', 'a:2'), undefined],
  ['calls made together', times(9, 'a b'), undefined],
  ['a call that keeps failing', times(9, 'a'), () => Promise.reject(new Error('No.'))],
  ['a tool that does not exist', times(9, 'c'), undefined],
])('ends %s', async (_, steps, execute) => {
  await expect(play(steps, {}, execute).agent.run('Go.')).rejects.toThrow(LoopError)
})

let count = 0
const screenshot = () =>
  new ToolOutput('A screenshot.', [{ type: 'image', mediaType: 'image/png', data: Uint8Array.of(count++) }])

test.each([
  ['a check after each new edit', [1, 2, 3, 4].flatMap((edit) => [`a:${edit}`, 'b']), {}, undefined],
  ['outcomes that differ', times(5, 'a'), {}, () => count++],
  ['images that differ', times(5, 'a'), {}, screenshot],
  ['an ignored tool', times(5, 'a'), { ignore: ['a*'] }, undefined],
])('lets %s be', async (_, steps, options, execute) => {
  const { agent, told } = play(steps, { maxRepeats: 1, ...options }, execute)
  expect([(await agent.run('Go.')).content, told()]).toEqual(['Done.', []])
})

test("the manual methods see through the order of keys and their own warnings, and count anew after the user's words", async () => {
  const pipeline = composeMiddleware([loopGuard({ maxRepeats: 1 })])
  const step = (args: object): Message[] => [
    { role: 'assistant', content: '', toolCalls: [{ id: '0', name: 'a', arguments: { ...args } }] },
    { role: 'tool', toolCallId: '0', content: 'The same.' },
  ]
  const prepare = async (...messages: Message[]) =>
    (await pipeline.runBeforeRequest({ messages, tools: [], metadata: {}, request: { messages } })).messages
  const warned = await prepare(...step({ x: 1, y: 2 }), ...step({ y: 2, x: 1 }))
  expect(warned.at(-1)?.content).toContain(TOLD)
  expect(await prepare(...warned)).toEqual(warned)
  await expect(prepare(...warned, ...step({ x: 1, y: 2 }))).rejects.toThrow(LoopError)
  expect((await prepare(...warned, { role: 'user', content: 'Again.' }, ...step({ x: 1, y: 2 }))).at(-1)?.content).toBe(
    'The same.',
  )
})

test('checks its options', () => {
  expect(() => loopGuard({ maxRepeats: 0 })).toThrow('loopGuard: `maxRepeats`')
  expect(() => loopGuard({ ignore: ['['] })).toThrow('loopGuard: `ignore`')
})
