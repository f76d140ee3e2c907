import { AsyncLocalStorage } from 'node:async_hooks'
import {
  Agent,
  addArtifact,
  createCacheMiddleware,
  createRetryMiddleware,
  MaxIterationsError,
  withPrincipal,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it } from 'vitest'
import { z } from 'zod'
import { answers, calling, deferred, recording, toolTexts } from '../approval/fixtures'
import { collect, failureOf, httpError, usage } from '../support/calls'

function agentWith(replies, options = {}) {
  const provider = scriptedProvider(replies)
  return { agent: new Agent({ provider, ...options }), requests: provider.requests }
}

const LOOK = calling(['look'])

describe('a run', () => {
  it('calls tools until the model answers, and sums the usage', async () => {
    const weather = recording('weather', z.object({ city: z.string(), unit: z.string().default('C') }), () => ({
      degrees: 21,
    }))
    const replies = [
      { ...calling(['weather', { city: 'Paris' }]), usage: usage(10, 2) },
      { content: 'Warm.', usage: usage(20, 3) },
    ]
    const { agent, requests } = agentWith(replies, {
      tools: [weather],
      systemPrompt: 'Be brief.',
      temperature: 0,
      maxTokens: 50,
    })
    expect(await agent.run('Paris?')).toStrictEqual({
      id: 'reply_2',
      content: 'Warm.',
      finishReason: 'stop',
      messages: [
        { role: 'user', content: 'Paris?' },
        {
          role: 'assistant',
          content: '',
          toolCalls: [{ id: 'call_1_1', name: 'weather', arguments: { city: 'Paris' } }],
        },
        { role: 'tool', content: '{"degrees":21}', toolCallId: 'call_1_1' },
        { role: 'assistant', content: 'Warm.' },
      ],
      toolResults: [{ toolCallId: 'call_1_1', result: { degrees: 21 } }],
      usage: usage(30, 5),
      interrupts: [],
      artifacts: [],
    })
    expect(weather.runs).toEqual([{ city: 'Paris', unit: 'C' }])
    expect(requests[1]).toMatchObject({ temperature: 0, maxTokens: 50, tools: [weather] })
  })

  it('takes its messages back without doubling the system prompt, and keeps nothing itself', async () => {
    const { agent, requests } = agentWith(answers(), { systemPrompt: 'Be brief.' })
    const first = await agent.run('One')
    expect(first.toolResults).toBeUndefined()
    const input = Object.freeze([...JSON.parse(JSON.stringify(first.messages)), { role: 'user', content: 'Two' }])
    await agent.run(input)
    await agent.run(requests[0].messages)
    await agent.run('Three')
    expect(requests.map(({ messages }) => messages.map(({ role }) => role[0]).join(''))).toEqual([
      'su',
      'suau',
      'su',
      'su',
    ])
  })

  it('gives tools the call’s id, principal, metadata, role and async context', async () => {
    const [storage, metadata] = [new AsyncLocalStorage(), {}]
    const look = recording('look', undefined, (_, call) => [
      call.id,
      call.principal,
      call.metadata === metadata,
      call.role,
      call.signal.aborted,
      storage.getStore(),
    ])
    const { agent } = agentWith([LOOK, 'Done.'], { tools: [look] })
    const { toolResults } = await storage.run('mine', () => agent.run('Go', { principal: 'ann', metadata }))
    expect(toolResults[0].result).toEqual(['call_1_1', 'ann', true, 'tool', false, 'mine'])
  })

  it('takes its principal from withPrincipal, streamed too', async () => {
    const whose = (_, { principal }) => principal
    const { agent } = agentWith([whose, whose, whose])
    const [run, named, stream] = withPrincipal('ann', () => [
      agent.run('Go'),
      agent.run('Go', { principal: 'bob' }),
      agent.stream('Go'),
    ])
    expect([(await run).content, (await named).content, (await collect(stream))[0].data]).toEqual(['ann', 'bob', 'ann'])
  })

  it('fails past the maximum iterations, with a history that can go on', async () => {
    const { agent, requests } = agentWith([LOOK, LOOK, 'Done.'], { tools: [recording('look')], maxIterations: 2 })
    const error = await failureOf(agent.run('Go'))
    expect(error).toBeInstanceOf(MaxIterationsError)
    expect([error.message, requests.length]).toEqual([expect.stringContaining('maximum iterations'), 2])
    expect((await agent.run(error.messages)).content).toBe('Done.')
  })

  it('makes concurrent runs of one input each for itself', async () => {
    const { agent } = agentWith(['One.', 'Two.'])
    expect((await Promise.all([agent.run('Go'), agent.run('Go')])).map(({ content }) => content)).toEqual([
      'One.',
      'Two.',
    ])
  })

  it('collects artifacts by name, in call order, out of the model’s sight', async () => {
    const write = recording('write', undefined, (artifact, call) => addArtifact(call, artifact))
    const calls = calling(
      ...[
        ['a', 'old'],
        ['b', 'other'],
        ['a', 'new'],
      ].map(([name, content]) => ['write', { name, content }]),
      ['write', { content: 'x' }],
    )
    const result = await agentWith([calls, 'Done.'], { tools: [write] }).agent.run('Go')
    expect(result.artifacts).toEqual([
      { name: 'a', content: 'new' },
      { name: 'b', content: 'other' },
    ])
    expect(toolTexts(result)).toEqual(['null', 'null', 'null', expect.stringContaining('`name`')])
  })

  it.each([
    [undefined, undefined, 'a string or an array'],
    [[{ role: 'human', content: 'Hi' }], undefined, 'messages[0].role'],
    ['Hi', { principal: 7 }, '`principal`'],
    ['Hi', { abortSignal: {} }, '`abortSignal`'],
  ])('rejects the input %j with the options %j', async (input, options, named) => {
    await expect(agentWith([]).agent.run(input, options)).rejects.toThrow(named)
  })
})

describe('an agent', () => {
  it('adds and removes tools, and changes its prompt, for later runs', async () => {
    const [look, extra] = [recording('look'), recording('extra')]
    const { agent, requests } = agentWith(answers(), { middleware: [{ name: 'brings', tools: [extra] }] })
    const earlier = agent.run('Go')
    agent.addTool(look)
    agent.setSystemPrompt('New.')
    expect(agent.getTools()).toEqual([extra, look])
    expect(() => agent.addTool(recording('look'))).toThrow('two tools are named "look"')
    expect([agent.removeTool('extra'), agent.removeTool('extra')]).toEqual([true, false])
    await Promise.all([earlier, agent.run('Go')])
    expect(requests.map(({ tools, messages }) => [tools, messages[0].content])).toEqual([
      [[extra], 'Go'],
      [[look], 'New.'],
    ])
  })

  it.each([
    [{ provider: undefined }, '`provider`'],
    [{ maxIterations: 0 }, '`maxIterations`'],
    [{ toolConcurrency: 0 }, '`toolConcurrency`'],
    [{ memory: { strategy: 'forget' } }, '`strategy`'],
    [{ tools: [{ name: 'x' }] }, 'tools[0]'],
    [{ tools: [recording('a')], middleware: [{ name: 'm', tools: [recording('a')] }] }, 'two tools'],
    [{ system: 'Hi' }, '`system`'],
  ])('refuses wrong options (%#)', (options, named) => {
    expect(() => agentWith([], options)).toThrow(named)
  })
})

describe('tool calls', () => {
  it('give the model and onToolResult an error for a throw, an unknown name, bad arguments and a throw in handle', async () => {
    const seen = []
    const tools = [
      recording('fail', undefined, () => Promise.reject(new Error('Boom'))),
      recording('typed', z.object({ n: z.number() })),
      recording('look'),
    ]
    const middleware = [
      {
        name: 'm',
        onToolResult: ({ error }) => void seen.push(error),
        handle: (name, args, _, next) => (name === 'look' ? Promise.reject(new Error('Refused')) : next(name, args)),
      },
    ]
    const calls = calling(['fail'], ['nothing'], ['typed', { n: 'x' }], ['typed', null], ['look'])
    const result = await agentWith([calls, 'Sorry.'], { tools, middleware }).agent.run('Go')
    const expected = ['Boom', 'not found', 'n: ', 'JSON object', 'Refused'].map((text) => expect.stringContaining(text))
    expect(toolTexts(result)).toEqual(expected)
    expect(seen.toSorted()).toEqual(toolTexts(result).toSorted())
    expect(result.messages[1].toolCalls[3].arguments).toEqual({})
    expect(tools[1].runs).toEqual([])
  })

  it.each(['beforeRequest', 'afterResponse', 'onToolCall', 'onToolResult'])(
    'fail the run at a throw in %s',
    async (hook) => {
      const [error, seen] = [new Error('Hook'), []]
      const middleware = [{ name: 'm', [hook]: () => Promise.reject(error), onError: (each) => void seen.push(each) }]
      expect(
        await failureOf(agentWith([LOOK, 'Done.'], { tools: [recording('look')], middleware }).agent.run('Go')),
      ).toBe(error)
      expect(seen).toEqual([error])
    },
  )

  it('run concurrently, and keep call order', async () => {
    const second = deferred()
    const tools = [
      recording('slow', undefined, () => second.promise),
      recording('fast', undefined, () => second.resolve('slow') ?? 'fast'),
    ]
    expect(toolTexts(await agentWith([calling(['slow'], ['fast']), 'Done.'], { tools }).agent.run('Go'))).toEqual([
      'slow',
      'fast',
    ])
  })

  it.each([1, 2, 3])('run at most %i at a time, in call order', async (toolConcurrency) => {
    let [running, most] = [0, 0]
    const work = recording('work', undefined, async ({ n }) => {
      most = Math.max(most, ++running)
      for (let tick = 0; tick < 20 * (7 - n); tick++) await null
      running--
      return n
    })
    const numbers = [0, 1, 2, 3, 4, 5, 6]
    const result = await agentWith([calling(...numbers.map((n) => ['work', { n }])), 'Done.'], {
      tools: [work],
      toolConcurrency,
    }).agent.run('Go')
    expect([most, work.runs.map(({ n }) => n), toolTexts(result).map(Number)]).toEqual([
      toolConcurrency,
      numbers,
      numbers,
    ])
  })

  it('get ids of their own where the model repeats or omits them', async () => {
    const toolCalls = ['a', 'a', ''].map((id) => ({ id, name: 'look' }))
    const { messages } = await agentWith([{ toolCalls }, 'Done.'], { tools: [recording('look')] }).agent.run('Go')
    const ids = messages[1].toolCalls.map(({ id }) => id)
    expect([new Set(ids).size, messages.slice(2, 5).map(({ toolCallId }) => toolCallId)]).toEqual([3, ids])
  })

  it('always leave text in the history', async () => {
    const loop = {}
    loop.loop = loop
    const values = [undefined, 10n, loop, () => {}]
    const give = recording('give', undefined, ({ n }) => values[n])
    const result = await agentWith([calling(...values.map((_, n) => ['give', { n }])), 'Done.'], {
      tools: [give],
    }).agent.run('Go')
    expect(toolTexts(result)).toEqual(['null', '"10"', expect.stringContaining('not JSON'), 'null'])
  })

  it('follow a rename in onToolCall, and leave the history as the model wrote it', async () => {
    const other = recording('other')
    const onToolCall = (call) => {
      call.name = 'other'
      call.arguments.added = true
    }
    const { messages } = await agentWith([LOOK, 'Done.'], {
      tools: [other],
      middleware: [{ name: 'm', onToolCall }],
    }).agent.run('Go')
    expect([other.runs, messages[1].toolCalls]).toEqual([
      [{ added: true }],
      [{ id: 'call_1_1', name: 'look', arguments: {} }],
    ])
  })
})

describe('middleware in the loop', () => {
  it('changes what is sent and not the history, and a hidden tool cannot run', async () => {
    const look = recording('look')
    const beforeRequest = (context) => {
      context.messages[0].content += '!'
      return { ...context, systemPrompt: 'Changed.', tools: [] }
    }
    const { agent, requests } = agentWith([LOOK, 'Done.'], {
      tools: [look],
      middleware: [{ name: 'm', beforeRequest }],
    })
    const result = await agent.run('Go')
    expect(requests[1].messages.slice(0, 2).map(({ content }) => content)).toEqual(['Changed.', 'Go!'])
    expect([requests[1].tools, look.runs, result.messages[0].content]).toEqual([[], [], 'Go'])
    expect(toolTexts(result)).toEqual([expect.stringContaining('not found')])
  })

  it('repeats a run with tools from the cache, streamed too, at no cost', async () => {
    const look = recording('look')
    const replies = [
      { ...LOOK, usage: usage(5, 5) },
      { content: 'Seen it.', usage: usage(5, 5) },
    ]
    const { agent, requests } = agentWith(replies, { tools: [look], middleware: [createCacheMiddleware()] })
    const first = await agent.run('Go')
    for (const again of [await agent.run('Go'), (await collect(agent.stream('Go'))).at(-1).data]) {
      expect(again).toEqual({ ...first, usage: usage(0, 0) })
    }
    expect([requests.length, look.runs.length]).toEqual([2, 3])
  })

  it('retries the model call without running the tool again', async () => {
    const look = recording('look')
    const middleware = [createRetryMiddleware({ baseDelayMs: 0 })]
    expect(
      (await agentWith([LOOK, httpError(503), 'Done.'], { tools: [look], middleware }).agent.run('Go')).content,
    ).toBe('Done.')
    expect(look.runs).toHaveLength(1)
  })
})
