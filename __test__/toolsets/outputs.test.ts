import { buffer, text } from 'node:stream/consumers'
import { Agent, defineToolset, defineUniversalMiddleware, ToolBridge, toJsonSchema } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { calling, layer } from '../bridge/tools'
import { failureOf } from '../support/calls'

const MIB = 2 ** 20
const turn = () => new Promise(setImmediate)

/** A bridge with the command `job_run` beneath the handlers, of which the first is outermost. */
function bridgeFor(execute, handlers = [], fields = {}) {
  const run = { description: '', parameters: z.object({}), errors: { full: z.string() }, stdin: true, execute }
  const job = defineToolset({ name: 'job', commands: { run: { ...run, outputs: ['stdout', 'stderr'], ...fields } } })
  const wrap = (run) => (typeof run === 'function' ? job.middleware({ name: 'layer', commands: { run } })() : run)
  return new ToolBridge({ tools: [job], middleware: handlers.map(wrap) })
}

async function write(stream, chunk, times = 1) {
  const writer = stream.getWriter()
  for (let at = 0; at < times; at++) await writer.write(chunk)
  writer.releaseLock()
}

/** What was read, and how the stream ended. */
async function drain(stream) {
  let read = ''
  try {
    for await (const chunk of stream) read += Buffer.from(chunk)
    return read
  } catch (error) {
    return [read, error]
  }
}

async function outcomeOf(bridge, args) {
  const running = bridge.start('job_run', args)
  const [result, stdout, stderr] = await Promise.all([
    running.wait().catch((error) => error),
    drain(running.stdout),
    drain(running.stderr),
  ])
  return { stdout, stderr, result }
}

const chatty = async (_args, call) => {
  await write(call.stdout, 'key=secret')
  await write(call.stderr, 'warning')
  return 3
}
const rewrite = (change) =>
  new TransformStream({ transform: (chunk, out) => out.enqueue(change(Buffer.from(chunk).toString())) })
const forward = (args, ctx) => ctx.underlying.run.forward(args)
const redact = async (args, ctx) => {
  const running = ctx.underlying.run.start(args)
  await running.stdout.pipeThrough(rewrite((text) => text.replace('secret', '***'))).pipeTo(ctx.stdout)
  return running.wait()
}

describe('a layer', () => {
  const plain = layer((name, args, _role, next) => next(name, { ...args }))

  test.each([
    ['forwards both outputs', [forward, plain], { stdout: 'key=secret', stderr: 'warning' }],
    ['rewrites one, and the other passes through', [redact, plain, redact], { stdout: 'key=***', stderr: 'warning' }],
    ['only waits', [(args, ctx) => ctx.underlying.run.start(args).wait()], { stdout: 'key=secret', stderr: 'warning' }],
    [
      'drops one',
      [
        async (args, ctx) => {
          const running = ctx.underlying.run.start(args)
          await running.stderr.cancel()
          return running.wait()
        },
      ],
      { stdout: 'key=secret', stderr: '' },
    ],
    [
      'joins both, one after the other',
      [
        async (args, ctx) => {
          const running = ctx.underlying.run.start(args)
          await running.stderr.pipeTo(ctx.stdout)
          await running.stdout.pipeTo(ctx.stdout)
          return running.wait()
        },
      ],
      { stdout: 'warningkey=secret', stderr: '' },
    ],
    [
      'writes round the call without waiting',
      [
        async (args, ctx) => {
          const writer = ctx.stdout.getWriter()
          for (const piece of '<<<') writer.write(piece)
          const result = await forward(args, ctx)
          for (const piece of '>>>') writer.write(piece)
          return result
        },
      ],
      { stdout: '<<<key=secret>>>', stderr: 'warning' },
    ],
    [
      'is universal, and rewrites one',
      [
        defineUniversalMiddleware({
          name: 'shout',
          async handle(ctx) {
            const running = ctx.start(ctx.input)
            const copying = () => running.stderr.pipeThrough(rewrite((text) => text.toUpperCase())).pipeTo(ctx.stderr)
            return (await Promise.all([running.wait(), copying()]))[0]
          },
        })(),
      ],
      { stdout: 'key=secret', stderr: 'WARNING' },
    ],
  ])('that %s', async (_, handlers, outputs) => {
    expect(await outcomeOf(bridgeFor(chatty, handlers))).toEqual({ ...outputs, result: 3 })
  })

  test('that returns early stops the writes beneath', async () => {
    let stopped: unknown
    const endless = (_args, call) => {
      stopped = failureOf(write(call.stdout, 'y', Infinity))
      return stopped
    }
    const head = async (args, ctx) => {
      await write(ctx.stdout, (await ctx.underlying.run.start(args).stdout.getReader().read()).value)
      return 1
    }
    expect(await outcomeOf(bridgeFor(endless, [head]))).toEqual({ stdout: 'y', stderr: '', result: 1 })
    expect((await stopped).code).toBe('OUTPUT_ENDED')
  })
})

describe.each([
  ['no layer', []],
  ['a forwarding layer', [forward]],
  ['a rewriting layer', [redact]],
])('through %s', (_, handlers) => {
  const failing = (error) => async (args, call) => {
    await chatty(args, call)
    throw error(call)
  }

  test('a declared error finishes the outputs', async () => {
    const outcome = await outcomeOf(
      bridgeFor(
        failing((call) => call.error('full', 'disk')),
        handlers,
      ),
    )
    expect(outcome).toMatchObject({ stdout: expect.any(String), stderr: 'warning', result: { errorName: 'full' } })
  })

  test('any other error fails them, with that same failure', async () => {
    const cause = new Error('broken')
    const { stdout, stderr, result } = await outcomeOf(
      bridgeFor(
        failing(() => cause),
        handlers,
      ),
    )
    expect(result).toMatchObject({ kind: 'invalid-result', cause })
    expect(stdout[0]).toMatch(/^key=/)
    expect(stdout[1]).toBe(result)
    expect(stderr[1]).toBe(result)
  })

  test('an output that fails reaches the caller as that failure, although the call succeeds', async () => {
    const failure = new Error('lost')
    const execute = async (args, call) => [await chatty(args, call), await call.stderr.abort(failure)][0]
    const { stderr, result } = await outcomeOf(bridgeFor(execute, handlers))
    expect([stderr[0], result]).toEqual(['warning', 3])
    expect(stderr[1]).toBe(failure)
  })

  test('the writer waits for a slow reader', async () => {
    let written = 0
    const execute = async (_args, call) => {
      for (; written < 200; written++) await write(call.stdout, new Uint8Array(65_536))
    }
    const running = bridgeFor(execute, handlers).start('job_run')
    let read = 0
    for await (const _ of running.stdout) {
      await turn()
      expect(written - ++read).toBeLessThan(10)
    }
    expect(read).toBe(200)
  })

  test('a large output that nobody takes does not hold up the other', async () => {
    const execute = async (args, call) => {
      await write(call.stderr, new Uint8Array(MIB), 20)
      return chatty(args, call)
    }
    const taking = bridgeFor(execute, handlers).start('job_run')
    const [, stderr] = await Promise.all([text(taking.stdout), buffer(taking.stderr)])
    expect(stderr.length).toBe(20 * MIB + 7)

    const ignoring = bridgeFor(execute, handlers).start('job_run')
    expect([await text(ignoring.stdout), await ignoring.wait()]).toEqual([expect.stringMatching(/^key=/), 3])
    await expect(text(ignoring.stderr)).rejects.toMatchObject({ code: 'OUTPUT_GONE' })
    expect(await bridgeFor(execute, handlers).call('job_run')).toBe(3)
  })

  test('an abort stops an endless writer, read or not', async () => {
    for (const isRead of [true, false]) {
      let stopped: unknown
      const endless = (_args, call) => {
        stopped = failureOf(write(call.stdout, 'y'.repeat(1000), Infinity))
        return stopped
      }
      const controller = new AbortController()
      const [bridge, options] = [bridgeFor(endless, handlers), { signal: controller.signal }]
      const ended = isRead ? bridge.start('job_run', {}, options) : bridge.call('job_run', {}, options)
      const failure = failureOf(isRead ? ended.stdout.pipeTo(new WritableStream({ write: turn })) : ended)
      await turn()
      controller.abort('enough')
      expect(await failure).toBe('enough')
      expect(await stopped).toBeDefined()
    }
  })

  test('stdin travels in the arguments, as a stream, bytes or text', async () => {
    const bridge = bridgeFor(({ stdin }, call) => stdin.pipeTo(call.stdout), handlers)
    for (const stdin of ['é', Buffer.from('é'), new Blob(['é']).stream()]) {
      expect((await outcomeOf(bridge, { stdin })).stdout).toBe('é')
    }
    expect((await outcomeOf(bridge, {})).stdout).toBe('')
    expect((await outcomeOf(bridge, { stdin: 7 })).result.kind).toBe('invalid-input')
  })
})

test('a caller can wait first and read afterwards', async () => {
  const running = bridgeFor((_args, call) => write(call.stdout, 'line\n', 20_000)).start('job_run')
  await running.wait()
  expect(await text(running.stdout)).toHaveLength(100_000)
})

test('an unknown tool fails the outputs, and is no unhandled rejection', async () => {
  const running = new ToolBridge().start('missing')
  await expect(text(running.stdout)).rejects.toMatchObject({ kind: 'invalid-tool-name' })
})

test('an undeclared output, or a chunk that is no bytes, cannot be written', async () => {
  await expect(bridgeFor(chatty, [], { outputs: ['stdout'] }).call('job_run')).rejects.toThrow('does not list stderr')
  await expect(bridgeFor((_args, call) => write(call.stdout, 7)).call('job_run')).rejects.toThrow(
    'takes bytes or a string',
  )
})

test('a layer that has read stdin can send other text in its place', async () => {
  const upper = async (args, ctx) => ctx.underlying.run.call({ stdin: (await text(args.stdin)).toUpperCase() })
  expect(await bridgeFor(({ stdin }) => text(stdin), [upper]).call('job_run', { stdin: 'a' })).toBe('A')
})

test('a second attempt gets text again, and an error in place of a stream that has been read', async () => {
  const twice = layer(async (name, args, _role, next) => [await next(name, args), await next(name, args)])
  const bridge = bridgeFor(({ stdin }) => text(stdin), [twice])
  expect(await bridge.call('job_run', { stdin: 'a' })).toEqual(['a', 'a'])
  await expect(bridge.call('job_run', { stdin: new Blob(['a']).stream() })).rejects.toThrow('has already been read')
})

test('outputs pass through a bridge beneath, and a model gives stdin as text', async () => {
  const { tools } = bridgeFor(chatty, [redact])
  expect(await outcomeOf(new ToolBridge({ tools }))).toEqual({ stdout: 'key=***', stderr: 'warning', result: 3 })

  const reading = bridgeFor(({ stdin }) => text(stdin), [forward]).tools
  expect(toJsonSchema(reading[0]).properties.stdin.type).toBe('string')
  const provider = scriptedProvider([calling('job_run', { stdin: 'hello' }), 'Done'])
  expect((await new Agent({ provider, tools: reading }).run('Go')).toolResults[0].result).toBe('hello')
})
