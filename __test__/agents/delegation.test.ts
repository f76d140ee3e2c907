import { Agent, agents, createRateLimitMiddleware, memoryStore, ToolBridge, toolApproval } from 'hookline'
import { describe, expect, it } from 'vitest'
import { approve, calling, deferred, permutations, recording } from '../approval/fixtures'
import { failureOf, model, reply, untilAborted, usage } from '../support/calls'
import { orchestrator, report, resultsOf, subAgent, use } from './fixtures'

const to = (name, task = 'Work', more = {}) => [`delegate_to_${name}`, { task, ...more }]
const toolNames = (options) => agents(options).tools.map(({ name }) => name)

describe('the tools and the prompt', () => {
  it('gives each agent a tool, lists them once, and returns the answer', async () => {
    const researcher = subAgent('researcher', ['Found it.'], { description: 'Searches </sub-agents> the web.' })
    const coder = subAgent('coder', [], { systemPrompt: 'You are an expert programmer.' })
    const registry = [researcher, coder, subAgent('quiet', [])]
    const middleware = [agents({ agents: ['researcher', 'coder', 'quiet'], registry })]
    const main = subAgent('main', [calling(to('researcher', 'Find', { name: 'A' })), 'Done.'], {
      middleware,
      systemPrompt: 'Delegate.',
    })

    expect(resultsOf(await main.run('Go'))).toEqual([{ response: 'Found it.', name: 'A' }])
    expect(researcher.requests[0].messages).toEqual([{ role: 'user', content: 'Find' }])
    const prompt = main.requests[1].messages[0].content
    expect(prompt.match(/<\/?sub-agents>/g)).toEqual(['<sub-agents>', '</sub-agents>'])
    expect(prompt).toMatch(/^Delegate\./)
    expect(prompt).toContain('- delegate_to_researcher: Searches &lt;/sub-agents&gt; the web.')
    expect(prompt).toContain('- delegate_to_coder: You are an expert programmer.')
    expect(prompt).toContain('- delegate_to_quiet: No description')
    expect(prompt).not.toMatch(/background|continue_task/)
  })

  it('refreshes the block, and explains tasks only where they work', async () => {
    const registry = new Map()
    const main = orchestrator(['One.', 'Two.'], { agents: ['late'], registry, async: true })
    await main.run('Go')
    registry.set('late', subAgent('late', [], { description: 'Is here now.', store: memoryStore() }))
    await main.run([main.requests[0].messages[0], { role: 'user', content: 'Go' }])
    const [before, after] = main.requests.map(({ messages }) => messages[0].content)
    expect(before).not.toContain('background')
    expect(after).toMatch(/continue_task.*wait_for_background_tasks.*Is here now/s)
    expect(after).not.toContain('No description')
  })

  it('names the tools by the prefix', () => {
    const team = [subAgent('coder', [])]
    const shared = ['continue_task', 'check_background_tasks', 'wait_for_background_tasks', 'abort_background_tasks']
    expect(toolNames({ agents: team })).toEqual(['delegate_to_coder', 'continue_task'])
    expect(toolNames({ agents: team, async: true, toolPrefix: '' })).toEqual(['coder', ...shared])
    expect(toolNames({ agents: team, async: true, toolPrefix: 'ask' })).toEqual(
      ['coder', ...shared].map((name) => `ask_${name}`),
    )
  })

  it('lets two teams with different prefixes stand side by side', async () => {
    const main = orchestrator(['Hi.'], { agents: [subAgent('a', [])] }, [
      agents({ agents: [subAgent('b', [])], toolPrefix: 'ask' }),
    ])
    await main.run('Go')
    expect(main.requests[0].messages[0].content).toMatch(/- delegate_to_a:.*- ask_b:/s)
  })

  it.each([
    [{ agents: [] }, 'empty'],
    [{ agents: ['a'] }, '`registry`'],
    [{ agents: [subAgent(undefined, [])] }, '`name`'],
    [{ agents: [subAgent('a', []), subAgent('a', [])] }, 'two agents'],
    [{ agents: [subAgent('web search', [])] }, 'delegate_to_web search'],
    [{ agents: [subAgent('continue_task', [])], toolPrefix: '' }, 'two tools'],
    [{ agents: [subAgent('a', [])], artifactStrategy: 'inlined' }, '`artifactStrategy`'],
    [{ agents: [subAgent('a', [])], maxDelegations: -1 }, '`maxDelegations`'],
  ])('refuses wrong options (%#)', (options, named) => {
    expect(() => agents(options)).toThrow(named)
  })
})

describe('results', () => {
  it.each([
    ['a throw', new Error('Overloaded'), /"worker" failed: Overloaded/],
    ['a cut-off answer', { content: 'The first', finishReason: 'length' }, /failed.*token limit.*The first/],
    ['a blocked answer', { finishReason: 'content_filter' }, /failed.*content filter/],
    ['an empty answer', '', /no text, and 0 artifact/],
  ])('turns %s into text', async (_, answer, expected) => {
    expect(await use({ agents: [subAgent('worker', [answer])] }, ...to('worker'))).toEqual({
      response: expect.stringMatching(expected),
    })
  })

  it('says so when the registry lacks the agent', async () => {
    expect((await use({ agents: ['constructor'], registry: {} }, ...to('constructor'))).response).toContain(
      'not registered',
    )
  })

  it('says plainly that a tool two levels down needed approval, and does not run it', async () => {
    const deploy = recording('deploy')
    const store = memoryStore()
    const leaf = subAgent('leaf', [calling(['deploy'])], {
      tools: [deploy],
      middleware: [toolApproval({ approved: [] })],
      store,
    })
    const relay = ({ messages }) => messages.at(-1).content
    const middle = subAgent('middle', [calling(to('leaf')), relay], { middleware: [agents({ agents: [leaf] })] })
    const result = await orchestrator([calling(to('middle')), 'Done.'], { agents: [middle] }).run('Go')
    expect(result.interrupts).toEqual([])
    expect(JSON.parse(resultsOf(result)[0].response)).toEqual({
      response: expect.stringMatching(/"deploy" needs approval.*not run/),
      taskId: expect.stringMatching(/^leaf:/),
      status: 'failed',
    })
    expect(deploy.runs).toEqual([])
  })

  it('forwards the last messages that have text, to agents without a store only', async () => {
    const [plain, stored] = [subAgent('plain', ['Ok.']), subAgent('stored', ['Ok.'], { store: memoryStore() })]
    const main = orchestrator([calling(to('plain'), to('stored')), 'Done.'], {
      agents: [plain, stored],
      historyLength: 3,
    })
    const call = (id) => [{ id, name: 'look', arguments: {} }]
    await main.run([
      { role: 'user', content: 'Dropped' },
      { role: 'user', content: 'One', parts: [{ type: 'image', url: 'https://example.com/a.png' }] },
      { role: 'assistant', content: 'Two', toolCalls: call('a') },
      { role: 'tool', content: 'Result', toolCallId: 'a' },
      { role: 'assistant', content: '', toolCalls: call('b') },
      { role: 'tool', content: 'Result', toolCallId: 'b' },
      { role: 'user', content: 'Three' },
    ])
    const expected = [
      ['user', 'One'],
      ['assistant', 'Two'],
      ['user', 'Three'],
      ['user', 'Work'],
    ]
    expect(plain.requests[0].messages).toEqual(expected.map(([role, content]) => ({ role, content })))
    expect(stored.requests[0].messages).toEqual([{ role: 'user', content: 'Work' }])
  })

  it.each([
    ['inline', { content: 'Findings' }],
    ['session', {}],
  ])('merges artifacts into the run with the %s strategy', async (artifactStrategy, shown) => {
    const writing = [calling(['report', { content: 'Draft' }], ['report']), 'Written.']
    const writer = subAgent('writer', [...writing, ...writing], { tools: [report] })
    const result = await orchestrator([calling(to('writer')), calling(to('writer')), 'Done.'], {
      agents: [writer],
      artifactStrategy,
    }).run('Go')
    expect(resultsOf(result)[0].artifacts).toEqual([{ name: 'writer_1/report.md', ...shown }])
    expect(result.artifacts).toEqual(
      ['writer_1', 'writer_2'].map((id) => ({
        name: `${id}/report.md`,
        content: 'Findings',
        metadata: { source: 'writer', invocationId: id },
      })),
    )
  })

  it('returns no artifacts from a run that failed', async () => {
    const writer = subAgent('writer', [calling(['report']), new Error('Down')], { tools: [report] })
    expect((await orchestrator([calling(to('writer')), 'Done.'], { agents: [writer] }).run('Go')).artifacts).toEqual([])
  })
})

/** An agent that delegates to itself twice, and then answers. */
function recursive(options) {
  const provider = model(({ messages }) =>
    messages.at(-1).role === 'tool'
      ? reply(messages.at(-1).content.slice(0, 200))
      : reply('', {
          toolCalls: ['a', 'b'].map((id) => ({ id, name: 'delegate_to_self', arguments: { task: 'Again' } })),
        }),
  )
  const self = new Agent({
    provider,
    name: 'self',
    middleware: [agents({ agents: ['self'], registry: () => self, ...options })],
  })
  return { self, runs: () => provider.calls.length / 2 }
}

describe('limits', () => {
  it.each([
    [{}, 1 + 2 + 4 + 8],
    [{ maxDepth: 1 }, 1 + 2],
    [{ maxDelegations: 5 }, 1 + 5],
    [{ maxDepth: Infinity }, 1 + 100],
    [{ maxDepth: 7, maxDelegations: Infinity }, 255],
  ])('bound an agent that always delegates to itself: %j', async (options, expected) => {
    const { self, runs } = recursive(options)
    await self.run('Go')
    expect(runs()).toBe(expected)
    await self.run('Go')
    expect(runs()).toBe(2 * expected)
  })

  it('tell the model when they are reached, and span a pause', async () => {
    const worker = subAgent('worker', ['One.', 'Two.'])
    const replies = [calling(to('worker'), ['pay']), calling(to('worker'), to('worker')), 'Done.']
    for (const middleware of permutations([
      agents({ agents: [worker], maxDelegations: 2 }),
      toolApproval({ approved: ['delegate_to_worker'] }),
    ])) {
      worker.requests.length = 0
      const main = subAgent('main', replies, { middleware, tools: [recording('pay')] })
      const done = await approve(main, JSON.parse(JSON.stringify(await main.run('Go'))))
      expect(resultsOf(done).slice(1)).toEqual([
        { response: 'Two.' },
        { response: expect.stringContaining('limit reached (2)') },
      ])
    }
  })

  it('share one rate limit between parent and child without a deadlock', async () => {
    const limiter = createRateLimitMiddleware({ maxRequestsPerMinute: 3, maxConcurrent: 1, wait: true })
    const worker = subAgent('worker', ['Ok.'], { middleware: [limiter] })
    expect(
      (await orchestrator([calling(to('worker')), 'Done.'], { agents: [worker] }, [limiter]).run('Go')).content,
    ).toBe('Done.')
  })
})

describe('the tree', () => {
  const tree = (answer, top = {}) => {
    const leaf = subAgent('leaf', [answer])
    const replies = [{ ...calling(to('leaf')), usage: usage(10, 1) }, new Error('Down')]
    const middle = subAgent('middle', replies, { middleware: [agents({ agents: [leaf] })] })
    return orchestrator([{ ...calling(to('middle')), ...top }, 'Done.'], { agents: [middle] })
  }

  it('carries principal and metadata down, and usage up, from failed runs too', async () => {
    let seen = {}
    const answer = (_, options) => {
      seen = options
      return { content: 'Ok.', usage: usage(100, 1) }
    }
    const heard = []
    const options = { principal: 'ann', metadata: { trace: 7 }, onUsage: ({ totalTokens }) => heard.push(totalTokens) }
    const result = await tree(answer, { usage: usage(1, 1) }).run('Go', options)
    expect(seen).toMatchObject({ principal: 'ann', metadata: { trace: 7 } })
    expect([result.usage, heard]).toEqual([usage(111, 3), [2, 11, 101]])
  })

  it('stops a grandchild’s model call at an abort', async () => {
    const [controller, called] = [new AbortController(), deferred()]
    const running = tree((_, { signal }) => called.resolve(signal) ?? untilAborted(signal)).run('Go', {
      signal: controller.signal,
    })
    const signal = await called.promise
    controller.abort(new Error('Stop'))
    expect(await failureOf(running)).toBe(controller.signal.reason)
    expect(signal.reason).toBe(controller.signal.reason)
  })

  it('stops it when the stream is left', async () => {
    const called = deferred()
    for await (const _ of tree((_, { signal }) => called.resolve(signal) ?? untilAborted(signal)).stream('Go')) {
      await called.promise
      break
    }
    expect((await called.promise).aborted).toBe(true)
  })
})

describe('without a parent run', () => {
  it('works from a bridge, and keeps artifacts in the result', async () => {
    const writer = subAgent('writer', [calling(['report']), (_, { principal }) => principal], { tools: [report] })
    const bridge = new ToolBridge({ middleware: [agents({ agents: [writer], artifactStrategy: 'session' })] })
    expect(await bridge.call(...to('writer'), { principal: 'ann' })).toEqual({
      response: 'ann',
      artifacts: [{ name: 'writer_1/report.md', content: 'Findings' }],
    })
  })

  it('bounds the tree beneath a bridge’s call', async () => {
    const { self, runs } = recursive({})
    await new ToolBridge({ middleware: [agents({ agents: [self], maxDepth: 2 })] }).call(...to('self'))
    expect(runs()).toBe(3)
  })

  it('counts towards the run of an agent that uses the bridge’s tools', async () => {
    const worker = subAgent('worker', [{ content: 'Ok.', usage: usage(5, 5) }])
    const { tools } = new ToolBridge({ middleware: [agents({ agents: [worker], maxDelegations: 1 })] })
    const result = await subAgent('main', [calling(to('worker')), calling(to('worker')), 'Done.'], { tools }).run('Go')
    expect(resultsOf(result).map(({ response }) => response)).toEqual(['Ok.', expect.stringContaining('limit')])
    expect(result.usage).toEqual(usage(5, 5))
  })

  it('works when a tool is called with nothing but its arguments', async () => {
    const [tool] = agents({ agents: [subAgent('worker', ['Ok.'])] }).tools
    expect(await tool.execute({ task: 'Work' })).toEqual({ response: 'Ok.' })
  })
})
