/** What runs in a script's own process. */

import type * as Monty from '@pydantic/monty'

export interface ScriptSetup {
  /** The URL of the interpreter's module. */
  monty: string
  code: string
  functions: string[]
  inputs: Map<string, unknown>
  limits: { maxMemory: number; maxDurationSecs?: number }
  /** How far the whole process may grow, and how large a value may be that leaves it. */
  maxGrowthBytes: number
  maxValueBytes: number
  maxPrintedChars: number
}

export type CallOutcome = { returnValue: unknown } | { exception: { type: string; message: string } }

export type SandboxMessage = { printed: string } & (
  | { is: 'call'; name: string; positional: unknown[]; keywords: [string, unknown][] }
  | { is: 'result'; value: unknown }
  | { is: 'exception'; type: string; message: string; traceback: string }
)

/** It is sent as source text, so it can use nothing from outside itself. */
export async function sandbox(): Promise<void> {
  const receive = <T>(): Promise<T> => new Promise((resolve) => process.once('message', resolve as never))
  const job = await receive<ScriptSetup>()
  const monty = (await import(job.monty)) as typeof Monty
  const { Worker } = await import('node:worker_threads')

  // The interpreter counts its own heap only. Handing over a list that holds itself twice, forty levels deep, is not
  // counted, and blocks this thread, so another thread watches the process.
  const watch = `
    const limit = process.memoryUsage.rss() + ${job.maxGrowthBytes}
    setInterval(() => {
      if (process.memoryUsage.rss() < limit) return
      require('node:fs').writeSync(1, 'memory')
      process.kill(process.pid, 'SIGKILL')
    }, 10)
    require('node:worker_threads').parentPort.postMessage('watching')`
  const watchdog = new Worker(watch, { eval: true, execArgv: [] })
  await new Promise((resolve) => watchdog.once('message', resolve))
  watchdog.unref()

  let printed = ''
  let room = job.maxPrintedChars
  const printCallback = (_stream: string, text: string): void => {
    if (room < 0) return
    printed += text.length <= room ? text : `${text.slice(0, room).toWellFormed()}\n[The rest was cut off]`
    room -= text.length
  }
  const report = (message: object): void => {
    process.send?.({ ...message, printed })
    printed = ''
  }

  let budget = 0
  const pad = (number: unknown, width = 2): string => String(number).padStart(width, '0')
  const plain = (value: unknown, depth: number): unknown => {
    budget -= 16 + (typeof value === 'string' || value instanceof Uint8Array ? value.length : 0)
    if (budget < 0) throw new RangeError(`a value that leaves the script can have at most ${job.maxValueBytes} bytes`)
    if (depth > 200) throw new RangeError('a value that leaves the script can be at most 200 levels deep')
    if (typeof value === 'function') return value.name
    if (typeof value !== 'object' || value === null || value instanceof Uint8Array) return value
    if (Array.isArray(value) || value instanceof Set) return Array.from(value, (item) => plain(item, depth + 1))
    const { __monty_type__: type, ...fields } = value as Record<string, number | string | undefined>
    if (type === 'Date' || type === 'DateTime') {
      const date = `${pad(fields.year, 4)}-${pad(fields.month)}-${pad(fields.day)}`
      if (type === 'Date') return date
      const fraction = fields.microsecond ? `.${pad(fields.microsecond, 6)}` : ''
      const minutes = Math.abs(Number(fields.offsetSeconds)) / 60
      const sign = Number(fields.offsetSeconds) < 0 ? '-' : '+'
      const zone = fields.offsetSeconds == null ? '' : `${sign}${pad(Math.floor(minutes / 60))}:${pad(minutes % 60)}`
      return `${date}T${pad(fields.hour)}:${pad(fields.minute)}:${pad(fields.second)}${fraction}${zone}`
    }
    const entries = value instanceof Map ? [...value] : Object.entries(fields)
    return Object.fromEntries(entries.map(([key, item]) => [String(plain(key, depth + 1)), plain(item, depth + 1)]))
  }
  const leave = <T>(value: T): T => {
    budget = job.maxValueBytes
    return plain(value, 0) as T
  }

  try {
    const named = (name: string) => [name, Object.defineProperty(() => {}, 'name', { value: name })]
    const inputs = Object.fromEntries([...job.functions.map(named), ...job.inputs])
    const names = Object.keys(inputs)
    const program = new monty.Monty(job.code, { inputs: names })
    let step = program.start({ limits: job.limits, printCallback, ...(names.length > 0 && { inputs }) })
    while (!(step instanceof monty.MontyComplete)) {
      if (step instanceof monty.MontyNameLookup) {
        step = step.resume()
        continue
      }
      const [positional, keywords] = leave([step.args, Object.entries(step.kwargs)])
      report({ is: 'call', name: step.functionName, positional, keywords })
      step = step.resume(await receive<CallOutcome>())
    }
    report({ is: 'result', value: leave(step.output) })
  } catch (error) {
    const own = {
      typeName: error instanceof RangeError ? 'ValueError' : 'RuntimeError',
      message: (error as Error).message,
    }
    const { typeName: type, message } = error instanceof monty.MontyError ? error.exception : own
    const traceback = error instanceof monty.MontyRuntimeError ? error.display('traceback') : `${type}: ${message}`
    report({ is: 'exception', type, message: message.slice(0, 10_000), traceback: traceback.slice(-10_000) })
  }
}
