/** What the conformance suite asks of an adapter, and the scripted model that each case runs it on. */

import assert from 'node:assert/strict'
import type { MaybePromise, Middleware, ToolCall } from '../index.js'

/** A reply of the suite's model, for you to put into your framework's form. */
export interface TestReply {
  /** The fragments of a stream. Joined, they are the text. */
  text: string[]
  toolCalls: Pick<ToolCall, 'id' | 'name' | 'arguments'>[]
  usage: { promptTokens: number; completionTokens: number }
  /** A stream waits for this after its first fragment. */
  pause?: Promise<void>
}

/**
 * Stands for the vendor. `request` is all that would leave, in any form that JSON can hold. It fails with an error that
 * has an HTTP `status`.
 */
export type TestModel = (request: unknown, signal: AbortSignal | undefined) => Promise<TestReply>

/** A tool for you to give your framework. It takes `{ city: string }`. */
export interface TestTool {
  name: string
  execute(args: { city: string }, signal: AbortSignal | undefined): unknown
}

export interface TestInput {
  prompt: string
  stream: boolean
  /** Gets each piece of a stream's text as it arrives. */
  onText(text: string): void
  signal?: AbortSignal
  /** To be passed by the framework's own means. */
  principal?: string
}

export interface TestOutcome {
  /** The final answer. */
  text: string
  /** Set if the run waits for approval. It starts from the saved state, and so can be called twice. */
  resume?(verdict: { approved: boolean }): Promise<TestOutcome>
}

export type AdapterFeature = 'streaming' | 'tools' | 'approval'

export interface AdapterUnderTest {
  /**
   * Sets the framework up on `model`, with `middleware` through the adapter. The result runs one prompt to its end, tool
   * calls included, and rejects with what the framework gives its caller.
   */
  connect(setup: {
    model: TestModel
    middleware: Middleware[]
    tools: TestTool[]
  }): (input: TestInput) => Promise<TestOutcome>
  /** The cases that need these are left out. */
  lacks?: AdapterFeature[]
}

/** A text, some fields of a reply, an HTTP status to fail with, or a function of the request's JSON. */
type Fixed = string | number | Partial<TestReply>
export type Line = Fixed | ((sent: string, signal: AbortSignal | undefined) => MaybePromise<Fixed>)

export const USUAL_TEXT = 'Good day.'

/** One run of one case. */
export class Scene {
  /** The JSON of each request so far. */
  readonly sent: string[] = []
  /** The text that has been streamed to the caller. */
  readonly streamed: string[] = []
  /** The argument of each run of `weather`. */
  readonly cities: string[] = []
  readonly stream: boolean
  /** The model's replies. Once they are used up it gives `otherwise`. */
  script: Line[] = []
  otherwise: Line = USUAL_TEXT
  private readonly adapter: AdapterUnderTest

  constructor(adapter: AdapterUnderTest, stream: boolean) {
    this.adapter = adapter
    this.stream = stream
  }

  readonly weather: TestTool = {
    name: 'weather',
    execute: ({ city }) => {
      this.cities.push(city)
      return `Sunny in ${city}`
    },
  }

  connect(middleware: Middleware[], ...tools: TestTool[]): (input?: Partial<TestInput>) => Promise<TestOutcome> {
    const run = this.adapter.connect({ model: this.model, middleware, tools })
    return (input) =>
      run({ prompt: 'Hello', stream: this.stream, onText: (text) => this.streamed.push(text), ...input })
  }

  private readonly model: TestModel = async (request, signal) => {
    const sent = JSON.stringify(request)
    const line = this.script[this.sent.push(sent) - 1] ?? this.otherwise
    const given = typeof line === 'function' ? await line(sent, signal) : line
    if (typeof given === 'number') throw Object.assign(new Error(`The model failed with ${given}`), { status: given })
    const usage = { promptTokens: 10, completionTokens: 5 }
    return { text: [], toolCalls: [], usage, ...(typeof given === 'string' ? { text: [given] } : given) }
  }
}

export type Cases = Record<string, (scene: Scene) => Promise<void>>

export const callTo = (name: string, city = 'Paris'): Partial<TestReply> => ({
  toolCalls: [{ id: 'call_1', name, arguments: { city } }],
})

export function gate(): { opened: Promise<void>; open(): void } {
  let open = (): void => {}
  const opened = new Promise<void>((resolve) => {
    open = resolve
  })
  return { opened, open: () => open() }
}

/** A reply that never comes. `arrived` resolves with the request, and `ended` when that is cancelled. */
export function hanging(): { line: Line; arrived: Promise<void>; ended: Promise<void> } {
  const [arrival, end] = [gate(), gate()]
  const line: Line = async (_, signal) => {
    assert.ok(signal, 'The model was given no signal')
    signal.addEventListener('abort', end.open)
    arrival.open()
    await end.opened
    throw signal.reason
  }
  return { line, arrived: arrival.opened, ended: end.opened }
}

/** The error that a run fails with, and those that the framework has wrapped in it. */
export async function errorsOf(run: Promise<unknown>): Promise<unknown[]> {
  const errors: unknown[] = []
  let next: unknown = await run.then(
    () => assert.fail('The run did not fail'),
    (error: unknown) => error,
  )
  while (next instanceof Error && !errors.includes(next)) {
    errors.push(next)
    next = next.cause ?? (next as { error?: unknown }).error
  }
  return errors
}

export async function failsWith(run: Promise<unknown>, code: string): Promise<void> {
  const errors = await errorsOf(run)
  assert.ok(
    errors.some((error) => (error as { code?: unknown }).code === code),
    `The run should fail with ${code}, not ${errors[0]}`,
  )
}
