import {
  Agent,
  createCacheMiddleware,
  createLoggingMiddleware,
  createRetryMiddleware,
  defineTool,
  loggingMiddleware,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import pino from 'pino'
import { beforeEach, describe, expect, it, vi } from 'vitest'
import {
  advance,
  ask,
  collect,
  contextOf,
  failureOf,
  httpError,
  model,
  reply,
  through,
  usage,
  useFakeTime,
} from '../support/calls'

useFakeTime()

let written = ''
beforeEach(() => {
  written = ''
  vi.spyOn(process.stderr, 'write').mockImplementation((text) => {
    written += text
    return true
  })
})
const lines = () => written.trimEnd().split('\n')
const records = () => lines().map((line) => JSON.parse(line))

function agentWith(logging) {
  const tools = [defineTool({ name: 'find', description: '', parameters: {}, execute: () => 'private result' })]
  const provider = scriptedProvider([
    httpError(529, { 'retry-after': '2' }),
    { toolCalls: [{ id: 't1', name: 'find', arguments: { text: 'private argument' } }], usage: usage(3, 4) },
    'private answer',
  ])
  return new Agent({ provider, tools, middleware: [logging, createCacheMiddleware(), createRetryMiddleware()] })
}

async function logRun(agent, how = (each) => each.run('private question')) {
  const run = how(agent)
  await advance(2000)
  await run
}

const logFailure = (message, options) =>
  failureOf(through([createLoggingMiddleware(options)], scriptedProvider([new Error(message)])).complete(ask()))

describe('logging', () => {
  it('writes JSON lines with ids, durations, usage, retries and hits, and no conversation', async () => {
    const agent = agentWith(loggingMiddleware)
    await logRun(agent)
    await logRun(agent, (each) => collect(each.stream('private question')))
    const { callId } = records()[0]
    expect(records().slice(0, 6)).toMatchObject([
      { level: 'info', msg: 'request', provider: 'scripted', messages: 1, tools: 1, time: Date.now() - 4000 },
      { level: 'error', msg: 'error', callId, attempt: 1, status: 529, error: 'HTTP 529' },
      { level: 'warn', msg: 'retry', callId, retry: 1, delayMs: 2000 },
      {
        msg: 'response',
        callId,
        durationMs: 2000,
        retries: 1,
        cached: false,
        totalTokens: 7,
        finishReason: 'tool_calls',
      },
      { msg: 'tool call', tool: 'find', toolCallId: 't1' },
      { msg: 'tool result', tool: 'find', outcome: 'ok' },
    ])
    expect(records().at(-1)).toMatchObject({ msg: 'response', cached: true, retries: 0 })
    expect(new Set(records().map((record) => record.callId)).size).toBe(6)
    expect(written).not.toContain('private')
  })

  it('adds the conversation when it is asked to', async () => {
    await logRun(agentWith(createLoggingMiddleware({ content: true })))
    for (const text of ['question', 'argument', 'result', 'answer']) expect(written).toContain(`private ${text}`)
  })

  it('is readable in a terminal, and keeps to its level', async () => {
    await logRun(agentWith(createLoggingMiddleware({ format: 'pretty', level: 'warn' })))
    expect(lines().map((line) => line.replace(/ [0-9a-f]{12} /, ' ID '))).toEqual([
      '00:00:00.000Z ERROR ID error durationMs=0 attempt=1 errorName=Error status=529 error="HTTP 529"',
      '00:00:00.000Z WARN  ID retry retry=1 delayMs=2000',
    ])
  })

  it('goes through pino or console, and survives a logger that throws', async () => {
    const entries = []
    const logger = pino({}, { write: (line) => entries.push(JSON.parse(line)) })
    await logRun(agentWith(createLoggingMiddleware({ logger })))
    expect(entries[2]).toMatchObject({ level: 40, msg: 'retry', delayMs: 2000 })
    const broken = { info: () => JSON.parse('') }
    await expect(through([createLoggingMiddleware({ logger: broken })], model()).complete(ask())).resolves.toBeDefined()
    expect(written).toBe('')
  })

  it.each([
    'GET https://host/v1?key=SECRET&alt=json failed',
    'Authorization: Bearer SECRET',
    '{"x-api-key": "SECRET"}',
    'Incorrect API key provided: SECRET',
    'redis://user:SECRET@host:6379',
    `rejected sk-SECRET${'a'.repeat(20)}`,
  ])('scrubs the key from %s', async (message) => {
    await logFailure(message)
    expect(records()[1].error).toContain('[redacted]')
    expect(written).not.toContain('SECRET')
  })

  it.each(['json', 'pretty'])('lets no value forge a %s line or steer a terminal', async (format) => {
    await logFailure('a"\n{"level":"info"}\r\u001b[2J\u0085\u2028\u202e\ud83d', { format })
    expect(lines()).toHaveLength(2)
    expect(lines()[1]).toContain('"a\\"\\n{\\"level\\":\\"info\\"}\\u000d\\u001b[2J\\u0085\\u2028\\u202e\ufffd"')
  })

  it('logs an abort', async () => {
    const controller = new AbortController()
    const wrapped = through(
      [loggingMiddleware],
      model(() => new Promise(() => controller.abort())),
    )
    await failureOf(wrapped.complete(ask(), { signal: controller.signal }))
    expect(records().map(({ msg }) => msg)).toEqual(['request', 'aborted'])
  })

  it('has five hooks that log and pass their value on', async () => {
    const [context, response] = [contextOf(), reply()]
    const [call, result] = [
      { id: '1', name: 'find', arguments: {} },
      { toolCallId: '1', result: null, error: 'private' },
    ]
    expect(loggingMiddleware.name).toBe('logging')
    expect(await loggingMiddleware.beforeRequest(context)).toBe(context)
    expect(await loggingMiddleware.afterResponse(response, context)).toBe(response)
    await loggingMiddleware.onError(new Error('x'), context)
    expect(await loggingMiddleware.onToolCall(call, context)).toBe(call)
    expect(await loggingMiddleware.onToolResult(result, context)).toBe(result)
    expect(records().map(({ msg }) => msg)).toEqual(['request', 'response', 'error', 'tool call', 'tool result'])
    expect(written).not.toContain('private')
  })
})
