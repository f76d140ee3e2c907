import { Agent } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { expect, it } from 'vitest'
import { calling, deferred, recording } from '../approval/fixtures'
import { collect, failureOf, model, STOP, streamingModel, untilAborted, usage } from '../support/calls'

const REPLIES = [{ content: 'Looking.', ...calling(['look']), usage: usage(1, 1) }, 'All clear.']

it('gives content, calls and results in order, and then the result of a plain run', async () => {
  const agent = () => new Agent({ provider: scriptedProvider(REPLIES), tools: [recording('look')], maxIterations: 2 })
  expect(await collect(agent().stream('Go'))).toEqual([
    { type: 'content', data: 'Looking.' },
    { type: 'tool_call', data: { id: 'call_1_1', name: 'look', arguments: {} } },
    { type: 'tool_result', data: { toolCallId: 'call_1_1', result: 'look done' } },
    { type: 'content', data: 'All ' },
    { type: 'content', data: 'clear.' },
    { type: 'done', data: await agent().run('Go') },
  ])
})

it('gives a chunk before the model has sent the next', async () => {
  const heard = deferred()
  const provider = streamingModel(async function* () {
    yield 'One'
    yield await heard.promise
    yield STOP
  })
  const events = []
  for await (const { data } of new Agent({ provider }).stream('Go')) {
    events.push(data)
    heard.resolve('Two')
  }
  expect(events).toMatchObject(['One', 'Two', { content: 'OneTwo' }])
})

it('streams from a provider that cannot', async () => {
  expect((await collect(new Agent({ provider: model() }).stream('Go')))[0]).toEqual({ type: 'content', data: 'Re: Go' })
})

it('gives out only what afterResponse has left', async () => {
  const look = recording('look')
  const afterResponse = (reply) => ({ ...reply, content: 'Hidden.', toolCalls: undefined, finishReason: 'stop' })
  const middleware = [{ name: 'hide', streaming: 'hold', afterResponse }]
  const events = await collect(
    new Agent({ provider: scriptedProvider(REPLIES), tools: [look], middleware }).stream('Go'),
  )
  expect(events).toMatchObject([{ data: 'Hidden.' }, { type: 'done', data: { content: 'Hidden.' } }])
  expect(look.runs).toEqual([])
})

it('shows onError a stream that breaks, and throws the same error', async () => {
  const [error, seen] = [new Error('Reset'), []]
  const provider = streamingModel(async function* () {
    yield 'Hel'
    throw error
  })
  const agent = new Agent({ provider, middleware: [{ name: 'm', onError: (each) => void seen.push(each) }] })
  expect([await failureOf(collect(agent.stream('Go'))), ...seen]).toEqual([error, error])
})

it('aborts the model when it is left', async () => {
  const provider = streamingModel(async function* (_, { signal }) {
    yield 'One'
    await untilAborted(signal)
  })
  for await (const _ of new Agent({ provider }).stream('Go')) break
  expect(provider.calls[0].options.signal.aborted).toBe(true)
})

it('aborts the tool when it is left, and calls the model no more', async () => {
  const [started, stepped] = [deferred(), deferred()]
  const look = recording('look', undefined, (_, { signal }) => started.resolve(signal) ?? untilAborted(signal))
  const provider = scriptedProvider(REPLIES)
  for await (const { type } of new Agent({ provider, tools: [look] }).stream('Go', { onStep: stepped.resolve })) {
    if (type === 'tool_call' && (await started.promise)) break
  }
  expect((await stepped.promise).at(-1).content).toContain('cancelled')
  expect([(await started.promise).aborted, provider.requests.length]).toEqual([true, 1])
})

it('starts nothing before the first pull, or with a signal that has fired', async () => {
  const provider = scriptedProvider([])
  const [agent, signal] = [new Agent({ provider }), AbortSignal.abort()]
  agent.stream('Go')
  expect(await failureOf(collect(agent.stream('Go', { signal })))).toBe(signal.reason)
  expect(await failureOf(agent.run('Go', { signal }))).toBe(signal.reason)
  expect(provider.requests).toEqual([])
})
