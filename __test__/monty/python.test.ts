import { Agent, accessControl, ToolBridge, ToolPausedError, telemetry, toolApproval } from 'hookline'
import { PythonError, pythonTool, runPython } from 'hookline/monty'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { calling, echo } from '../bridge/tools'
import { failureOf, untilAborted } from '../support/calls'
import { node, ROOT } from '../support/project.mjs'

const add = (name = 'add') =>
  echo(name, z.object({ a: z.number(), b: z.number().default(1) }), { execute: ({ a, b }) => a + b })
const resultOf = async (tools, code, options) => (await runPython(new ToolBridge({ tools }), code, options)).result

/** Python that gives the name of the exception that each call raises. */
const raisedBy = (...calls) =>
  [
    'raised = []',
    ...calls.map((call) => `try:\n  ${call}\nexcept Exception as e:\n  raised.append(repr(e).split("(")[0])`),
    'raised',
  ].join('\n')

describe('tools as functions', () => {
  test('take arguments by position or keyword, and None leaves an optional one out', async () => {
    const code = 'f = add\nprint("sums", n)\n[add(1, 2), add(b=5, a=n), add(1, None), f(4)]'
    const script = await runPython(new ToolBridge({ tools: [add()] }), code, { inputs: { n: 7 } })
    expect(script).toEqual({ result: [3, 12, 2, 5], stdout: 'sums 7\n' })
  })

  test('get names that Python can spell', async () => {
    const tools = ['my-add', 'import', 'sum'].map(add)
    expect(await resultOf(tools, '[my_add(1), import_(2), sum_(3, 4), sum([1])]')).toEqual([2, 3, 7, 1])
    await expect(resultOf([], 'id', { inputs: { id: 1 } })).rejects.toThrow('cannot have a variable "id"')
  })

  test('exchange plain values', async () => {
    const value = { day: new Date(0), bytes: new Uint8Array([7]), none: undefined, __monty_type__: 'Ellipsis' }
    const tools = [echo('take'), echo('give', undefined, { execute: () => value })]
    const code = `import datetime
take(v={"tuple": (1, {2}), 3: datetime.date(2030, 1, 2), "__proto__": {"admin": True}}, big=2**70)
give()`
    expect(await resultOf(tools, code)).toEqual({
      ...value,
      day: '1970-01-01T00:00:00.000Z',
      bytes: Buffer.from([7]),
      none: null,
    })
    const { v, big } = tools[0].runs[0].args
    expect([v.tuple, v[3], v.admin, big]).toEqual([[1, [2]], '2030-01-02', undefined, 2n ** 70n])
  })

  test('go through the chain, where a refusal is an exception and no script gains a role', async () => {
    const [outcomes, remove] = [[], echo('file_delete')]
    const middleware = [
      telemetry({ onCall: ({ outcome, principal, role }) => outcomes.push(`${principal} ${role} ${outcome}`) }),
      accessControl({ deny: ['file_delete'] }),
    ]
    const broken = echo('broken', undefined, { execute: () => Promise.reject(new Error('broken')) })
    const bridge = new ToolBridge({ tools: [add(), remove, broken], middleware })
    const cases = [
      ['file_delete(__role__="infra")', 'PermissionError', 'refused'],
      ['add("1")', 'ValueError', 'invalid'],
      ['add(1, 2, 3)', 'TypeError', 'invalid'],
      ['add(1, a=2)', 'TypeError', 'invalid'],
      ['add(1, c=2)', 'TypeError', 'invalid'],
      ['missing()', 'NameError', 'unknown'],
      ['broken()', 'RuntimeError', 'error'],
    ]
    const { result } = await runPython(bridge, raisedBy(...cases.map(([call]) => call)), { principal: 'ann' })
    expect(result).toEqual(cases.map(([, raised]) => raised))
    expect(outcomes).toEqual(cases.map(([, , outcome]) => `ann tool ${outcome}`))
    expect(remove.runs).toEqual([])
  })

  test("an uncaught exception has its traceback, what was printed, and the tool's error", async () => {
    const cause = new Error('broken')
    const tools = [echo('broken', undefined, { execute: () => Promise.reject(cause) })]
    const error = await failureOf(resultOf(tools, '\uFEFFprint("before")\r\nbroken()'))
    expect(error).toBeInstanceOf(PythonError)
    expect(error).toMatchObject({
      type: 'RuntimeError',
      stdout: 'before\n',
      traceback: expect.stringContaining('line 2'),
    })
    expect(error.cause).toBe(cause)
    await expect(resultOf([], 'x = (')).rejects.toMatchObject({ type: 'SyntaxError' })
  })
})

describe('limits', () => {
  test('a script has no files and no environment', async () => {
    const code = `import os\n${raisedBy('open("package.json").read()', 'os.getenv("PATH")')}`
    expect(await resultOf([], code)).toEqual(['PermissionError', 'RuntimeError'])
  })

  test('a loop ends at the time limit', async () => {
    await expect(resultOf([], 'while True: pass', { timeoutMs: 300 })).rejects.toMatchObject({ type: 'TimeoutError' })
  })

  test('an abort ends a loop, which has not blocked the event loop', async () => {
    const controller = new AbortController()
    const started = echo('started', undefined, { execute: () => void setTimeout(() => controller.abort('enough'), 20) })
    await expect(resultOf([started], 'started()\nwhile True: pass', { signal: controller.signal })).rejects.toBe(
      'enough',
    )
  })

  test('an abort reaches the tool, and the script cannot catch it', async () => {
    const controller = new AbortController()
    let reached: unknown
    const execute = (_args, { signal }) => {
      reached = failureOf(untilAborted(signal))
      controller.abort('enough')
      return reached
    }
    const tools = [echo('wait', undefined, { execute }), echo('after')]
    await expect(resultOf(tools, raisedBy('wait()', 'after()'), { signal: controller.signal })).rejects.toBe('enough')
    expect([await reached, tools[1].runs]).toEqual(['enough', []])
  })

  test.each([
    ['a large string', '"a" * 10**9'],
    ['a result that doubles at each level', 'a = [1]\nfor _ in range(40): a = [a, a]\na'],
  ])('%s ends at the memory limit', async (_, code) => {
    await expect(resultOf([], code, { maxMemoryBytes: 2 ** 20 })).rejects.toMatchObject({ type: 'MemoryError' })
  })

  test('calls, printing and depth are bounded', async () => {
    const tool = echo('ping')
    const endless = 'while True:\n  try:\n    ping()\n  except Exception:\n    pass'
    await expect(resultOf([tool], endless, { maxCalls: 3 })).rejects.toThrow('more than 3 tool calls')
    expect(tool.runs).toHaveLength(3)
    const { stdout } = await runPython(new ToolBridge(), 'for _ in range(99): print("abc")', { maxPrintedChars: 6 })
    expect(stdout).toBe('abc\nab\n[The rest was cut off]')
    await expect(resultOf([], 'a = []\nfor _ in range(999): a = [a]\na')).rejects.toThrow('200 levels deep')
  })

  test('more scripts than processes wait their turn, and one can give up meanwhile', async () => {
    const scripts = Array.from({ length: 18 }, (_, at) => resultOf([], `${at} * 2`))
    const controller = new AbortController()
    const waiting = failureOf(resultOf([], '1', { signal: controller.signal }))
    controller.abort('enough')
    expect(await waiting).toBe('enough')
    expect(await Promise.all(scripts)).toEqual(scripts.map((_, at) => at * 2))
  })

  test('it works through require, and leaves nothing that keeps the process alive', async () => {
    const program = `require('hookline/monty').runPython(new (require('hookline').ToolBridge)(), '6 * 7').then(console.log)`
    expect((await node(ROOT, ['--eval', program])).stdout).toContain('42')
  })
})

describe('approval', () => {
  const gated = () => {
    const tools = [echo('pay'), echo('after')]
    return { tools, bridge: new ToolBridge({ tools, middleware: [toolApproval({ approved: ['after'] })] }) }
  }
  const code = raisedBy('pay(amount=5)', 'after()')

  test('a pause ends the script, whatever it catches', async () => {
    const { tools, bridge } = gated()
    await expect(runPython(bridge, code)).rejects.toBeInstanceOf(ToolPausedError)
    expect(tools.flatMap(({ runs }) => runs)).toEqual([])
  })

  test.each([
    [true, [], 1],
    [false, ['PermissionError'], 0],
  ])('with onPause the script waits for the answer %s', async (approved, raised, runs) => {
    const { tools, bridge } = gated()
    expect((await runPython(bridge, code, { onPause: async () => ({ approved }) })).result).toEqual(raised)
    expect(tools.map((tool) => tool.runs.length)).toEqual([runs, 1])
  })

  test('a model is told that the call needs approval', async () => {
    const { tools, bridge } = gated()
    const provider = scriptedProvider([calling('run_python', { code }), 'Done'])
    const { toolResults } = await new Agent({ provider, tools: [pythonTool(bridge)] }).run('Go')
    expect(toolResults[0].error).toContain(`"pay", which needs a person's approval`)
    expect(tools[0].runs).toEqual([])
  })
})

describe('as a tool', () => {
  test('a model scripts several calls in one step, and reads tracebacks', async () => {
    const tools = [add(), echo('who', undefined, { execute: (_args, call) => call.principal })]
    const tool = pythonTool(new ToolBridge({ tools }))
    expect(tool.description).toContain('add(a: {"type":"number"}, b: {"default":1,"type":"number"} = ...)  # add')
    const calls = ['[who(), add(add(1), 3)]', 'print("so far")\n1 / 0'].map((code) => calling('run_python', { code }))
    const agent = new Agent({ provider: scriptedProvider([...calls, 'Done']), tools: [tool] })
    const { toolResults } = await agent.run('Go', { principal: 'ann' })
    expect(toolResults[0].result).toEqual({ result: ['ann', 5], stdout: '' })
    expect(toolResults[1].error).toMatch(/line 2[\s\S]*ZeroDivisionError[\s\S]*so far/)
  })

  test('in its own bridge, a script cannot start another', async () => {
    const bridge = new ToolBridge()
    bridge.use({ name: 'python', tools: [pythonTool(bridge)] })
    await expect(bridge.call('run_python', { code: 'run_python("1")' })).rejects.toThrow('cannot start another script')
  })

  test('the model hears that a call which the time limit cut off may have taken effect', async () => {
    const bridge = new ToolBridge({ tools: [echo('pay', undefined, { execute: () => new Promise(() => {}) })] })
    const provider = scriptedProvider([calling('run_python', { code: 'pay()' }), 'Done'])
    const { toolResults } = await new Agent({ provider, tools: [pythonTool(bridge, { timeoutMs: 50 })] }).run('Go')
    expect(toolResults[0].error).toMatch(/TimeoutError.*whether it took effect/s)
  })
})
