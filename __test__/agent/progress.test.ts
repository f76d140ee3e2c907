import { Agent, addArtifact, type Message, toolApproval } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it } from 'vitest'
import { approve, calling, deferred, recording, toolTexts, yes } from '../approval/fixtures'
import { failureOf, usage } from '../support/calls'

const write = () => recording('write', undefined, ({ name }, call) => addArtifact(call, { name, content: 'Text' }))
const namesOf = (artifacts: { name: string }[]) => artifacts.map(({ name }) => name)

describe('a call that ends ahead of others', () => {
  it.each([
    [['migrate', 'tests'], undefined],
    [['tests', 'migrate'], undefined],
    [['migrate', 'tests'], 1],
  ])('is saved at once in %j, with toolConcurrency %s', async (names, toolConcurrency) => {
    const saved = deferred()
    const migrate = recording(
      'migrate',
      undefined,
      (_, call) => addArtifact(call, { name: 'log', content: '' }) ?? 'Migrated',
    )
    const tools = [migrate, recording('tests', undefined, () => new Promise(() => {}))]
    const provider = scriptedProvider([calling(...names.map((name) => [name])), 'Done.'])
    const agent = new Agent({ provider, tools, toolConcurrency })
    void agent.run('Go', { onStep: (messages, artifacts) => saved.resolve({ messages, artifacts }) })
    const { messages, artifacts } = await saved.promise
    const expected = names.map((name) => (name === 'migrate' ? 'Migrated' : expect.stringContaining('may or may not')))
    expect(toolTexts(await agent.run(messages))).toEqual(expected)
    expect([namesOf(artifacts), migrate.runs.length]).toEqual([['log'], 1])
  })

  it('is saved before the next one takes its slot, and a save that fails starts no more', async () => {
    const [look, full] = [recording('look'), new Error('Disk full')]
    const provider = scriptedProvider([calling(['look'], ['look'], ['look'])])
    const runsAtSaves: number[] = []
    const onStep = async () => {
      await Promise.resolve()
      if (runsAtSaves.push(look.runs.length) === 2) throw full
    }
    expect(await failureOf(new Agent({ provider, tools: [look], toolConcurrency: 1 }).run('Go', { onStep }))).toBe(full)
    expect(runsAtSaves).toEqual([1, 2, 2])
  })
})

describe('across pauses', () => {
  function writer() {
    const replies = [
      calling(['write', { name: 'a' }], ['pay'], ['pay']),
      calling(['write', { name: 'b' }], ['pay']),
      { content: 'Done.' },
    ]
    const provider = scriptedProvider(replies.map((reply) => ({ ...reply, usage: usage(90, 10) })))
    const middleware = [toolApproval({ approved: ['write'] })]
    return new Agent({ provider, tools: [write(), recording('pay')], middleware })
  }

  it('a run keeps its artifacts and its whole usage, in messages that were stored as JSON', async () => {
    const agent = writer()
    let result = await agent.run('Go')
    const tokens = [result.usage?.totalTokens]
    while (result.finishReason === 'interrupted') {
      result = await agent.run(JSON.parse(JSON.stringify(result.messages)), { resume: yes(result).slice(0, 1) })
      tokens.push(result.usage?.totalTokens)
    }
    expect([namesOf(result.artifacts), result.totalUsage]).toEqual([['a', 'b'], usage(270, 30)])
    expect(tokens).toEqual([100, undefined, 100, 100])
    expect(result.messages.filter(({ metadata }) => metadata)).toEqual([])
  })

  it.each(['{', 'null', '{"usage":{"promptTokens":"1"},"artifacts":[7]}'])(
    'a damaged note %j is passed over',
    async (note) => {
      const agent = writer()
      const paused = await agent.run('Go')
      Object.assign(paused.messages[1]?.metadata as object, { 'hookline.carried': note })
      const { artifacts, totalUsage } = await approve(agent, paused)
      expect([namesOf(artifacts), totalUsage]).toEqual([['b'], usage(90, 10)])
    },
  )
})

it('gives a reply back to a provider whose own tools are still at work', async () => {
  const parts: Message['parts'] = [{ type: 'opaque', provider: 'scripted', data: { type: 'server_tool_use' } }]
  const provider = scriptedProvider([{ content: 'Searching.', parts, finishReason: 'tool_calls' }, 'Found.'])
  expect((await new Agent({ provider }).run('Go')).content).toBe('Found.')
  expect(provider.requests[1]?.messages.at(-1)).toEqual({ role: 'assistant', content: 'Searching.', parts })
})

it('adds middleware and its tools for one run, and none twice', async () => {
  const seen: string[] = []
  const noting = (name: string) => ({ name, beforeRequest: () => void seen.push(name) })
  const own = noting('own')
  const provider = scriptedProvider(['One.', 'Two.'])
  const agent = new Agent({ provider, middleware: [own] })
  await agent.run('Go', { middleware: [{ ...noting('added'), tools: [write()] }, own] })
  await agent.run('Go')
  expect(seen).toEqual(['own', 'added', 'own'])
  expect(provider.requests.map(({ tools }) => tools?.length)).toEqual([1, undefined])
})
