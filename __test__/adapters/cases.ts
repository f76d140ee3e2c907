/** What the cases of the conformance suite share. */

import { inspect } from 'node:util'
import type { Middleware } from 'hookline'
import { DEFAULT_TEXT, type ModelServer, type ScriptedReply } from '../support/model-server.mjs'
import type { Capability, Driver, Run, Setup, TestTool } from './driver.js'

export interface Bench {
  driver: Driver
  server: ModelServer
  /** Whether this run of the case streams. `connect` passes it on. */
  stream: boolean
  connect(middleware: Middleware[] | undefined, setup?: Omit<Setup, 'middleware'>): Run
}

/** Each case runs once streamed and once not, except those under `streaming`. */
export type Cases = Partial<Record<Capability, Record<string, (bench: Bench) => Promise<void>>>>

export function benchFor(server: ModelServer, driver: Driver, stream: boolean): Bench {
  server.script([], { fallback: DEFAULT_TEXT })
  const connect: Bench['connect'] = (middleware, setup) => {
    const run = driver.connect(server, { ...setup, middleware })
    return (input) => run({ stream, ...input })
  }
  return { driver, server, stream, connect }
}

export const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=='

export const callTo = (name: string, args: object = { city: 'Paris' }, id = 'call_1'): ScriptedReply => ({
  toolCalls: [{ id, name, arguments: args }],
})

/** A tool that records its calls. */
export function weatherTool(execute: TestTool['execute'] = ({ city }) => `Sunny in ${city}`) {
  const cities: string[] = []
  const tool: TestTool = {
    name: 'weather',
    execute(args, signal) {
      cities.push(args.city)
      return execute(args, signal)
    },
  }
  return { cities, tools: [tool] }
}

/** The body of request number `count`, as text. By default it is the last. */
export const sent = ({ requests }: ModelServer, count = requests.length): string =>
  JSON.stringify(requests[count - 1]?.body)

export const shown = (value: unknown): string =>
  inspect(value, { depth: null, maxArrayLength: null, maxStringLength: null })

/** The error that a run fails with, and those that the framework has wrapped in it. */
export async function errorsOf(run: Promise<unknown>): Promise<unknown[]> {
  const errors = [
    await run.then(
      () => Promise.reject(new Error('The run did not fail')),
      (error: unknown) => error,
    ),
  ]
  for (;;) {
    const { cause, error } = errors.at(-1) as { cause?: unknown; error?: unknown }
    if (!((cause ?? error) instanceof Error) || errors.includes(cause ?? error)) return errors
    errors.push(cause ?? error)
  }
}

export const codesOf = async (run: Promise<unknown>): Promise<unknown[]> =>
  (await errorsOf(run)).map((error) => (error as { code?: string }).code)

/** Copies everything that it sees, and changes nothing. */
export const copying: Middleware = {
  name: 'copying',
  beforeRequest: (context) => ({ ...context, messages: context.messages.map((message) => ({ ...message })) }),
  afterResponse: (response) => structuredClone(response),
  streaming: 'live',
}

export function gate(): { promise: Promise<void>; resolve(): void } {
  let open = (): void => {}
  const promise = new Promise<void>((resolve) => {
    open = resolve
  })
  return { promise, resolve: () => open() }
}
