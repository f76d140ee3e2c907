import {
  aFunction,
  aName,
  anInteger,
  anObject,
  aPositiveDuration,
  aSignal,
  aString,
  type CallOptions,
  ConfigurationError,
  checkOptions,
  checkValue,
  type Decision,
  HooklineError,
  type Interrupt,
  type MaybePromise,
  REJECTS,
  required,
  rule,
  type Tool,
  ToolBridge,
  ToolPausedError,
  untilAborted,
  unwatch,
  watch,
} from '../../internal.js'
import { bind, exceptionFor, functionsOf, isFreeName, toPython } from './functions.js'
import { runInProcess } from './process.js'
import type { CallOutcome, SandboxMessage } from './sandbox.js'

export interface PythonLimits {
  /** For the whole script, its tool calls included. Default 30,000. */
  timeoutMs?: number
  /** Of the interpreter's heap. Default 64 MiB. */
  maxMemoryBytes?: number
  /** The most tool calls. Default 1,000. */
  maxCalls?: number
  /** What is printed beyond this is cut off. Default 100,000. */
  maxPrintedChars?: number
  /** Asks a person about a call that needs approval, while the script waits. Without it, such a call ends the script. */
  onPause?(interrupt: Interrupt): MaybePromise<Omit<Decision, 'id'>>
}

export interface PythonOptions extends PythonLimits, CallOptions {
  /** Variables for the script. */
  inputs?: Record<string, unknown>
}

export interface PythonResult {
  /** The value of the script's last expression. */
  result: unknown
  /** What it printed. */
  stdout: string
}

/** `PYTHON_ERROR`: a script ended with an exception or at a limit. If a tool's error ended it, that is the `cause`. */
export class PythonError extends HooklineError {
  override name = 'PythonError'
  declare readonly code: 'PYTHON_ERROR'
  /** The Python exception, such as `'SyntaxError'`. At a limit it is `'TimeoutError'` or `'MemoryError'`. */
  readonly type: string
  readonly traceback: string
  /** What the script had printed by its last tool call or exception. */
  stdout = ''

  constructor(type: string, message: string, traceback?: string, options?: ErrorOptions) {
    super('PYTHON_ERROR', `${type}: ${message}`, options)
    this.type = type
    this.traceback = traceback ?? this.message
  }
}

export const aBridge = required(rule('a ToolBridge', (bridge) => bridge instanceof ToolBridge))

export const LIMIT_RULES = {
  timeoutMs: aPositiveDuration,
  maxMemoryBytes: anInteger(1),
  maxCalls: anInteger(0),
  maxPrintedChars: anInteger(0),
  onPause: aFunction,
}

const RULES = { ...LIMIT_RULES, signal: aSignal, principal: aName, metadata: anObject, inputs: anObject }
const MIB = 2 ** 20
const LONGEST_TIMER_MS = 2 ** 31 - 1

/**
 * Runs a Python script in a sandbox, where the bridge's tools are functions. Every call goes through the chain.
 *
 * @example
 * const { result } = await runPython(bridge, 'sum(inventory_show(sku)["stock"] for sku in ["a", "b"])')
 */
export function runPython(bridge: ToolBridge, code: string, options: PythonOptions = {}): Promise<PythonResult> {
  return runScript(bridge, code, options, {})
}

/** The script's calls count as those of `run`. */
export async function runScript(
  bridge: ToolBridge,
  code: string,
  options: PythonOptions,
  run: object,
): Promise<PythonResult> {
  checkValue('runPython', 'bridge', bridge, aBridge)
  checkValue('runPython', 'code', code, required(aString))
  checkOptions('runPython', options, RULES)
  const taken = Object.keys(options.inputs ?? {}).find((name) => !isFreeName(name))
  if (taken !== undefined)
    throw new ConfigurationError(`runPython: \`inputs\`: Python cannot have a variable "${taken}"`)
  return new Script(bridge, options, run).run(code)
}

type Relay = Tool & { [REJECTS](input: object, problem: string, call: CallOptions): Promise<unknown> }

class Script {
  private readonly bridge: ToolBridge
  private readonly options: PythonOptions
  private readonly functions: Map<string, Tool>
  private readonly controller = new AbortController()
  private readonly callOptions: CallOptions & { audience: 'program'; run: object }
  private calls = 0
  private lastFailure: { error: unknown; message: string } | undefined

  constructor(bridge: ToolBridge, options: PythonOptions, run: object) {
    this.bridge = bridge
    this.options = options
    this.functions = functionsOf(bridge.tools)
    const { principal, metadata = {} } = options
    this.callOptions = { signal: this.controller.signal, principal, metadata, audience: 'program', run }
  }

  async run(code: string): Promise<PythonResult> {
    const { controller, options } = this
    const { signal, inputs = {}, maxPrintedChars = 100_000 } = options
    const timeoutMs = Math.min(options.timeoutMs ?? 30_000, LONGEST_TIMER_MS)
    const maxMemory = Math.min(options.maxMemoryBytes ?? 64 * MIB, 2 ** 40)
    const job = {
      code: code.replace(/^\uFEFF/, ''),
      functions: [...this.functions.keys()],
      inputs: toPython({ ...inputs }) as Map<string, unknown>,
      // The interpreter's own clock ends a script whose host has died.
      limits: { maxMemory, maxDurationSecs: timeoutMs / 1000 + 1 },
      maxGrowthBytes: 4 * maxMemory + 128 * MIB,
      maxValueBytes: 16 * MIB,
      maxPrintedChars,
    }
    const expire = () =>
      controller.abort(new PythonError('TimeoutError', `the script ran for ${timeoutMs} ms (timeoutMs)`))
    const timer = setTimeout(expire, timeoutMs)
    if (signal !== undefined) watch(signal, controller)
    let stdout = ''
    try {
      const ending = await runInProcess(
        job,
        controller.signal,
        (text) => {
          stdout += text
        },
        (call) => this.answer(call),
      )
      if (ending.is === 'result') return { result: ending.value, stdout }
      if (ending.is === 'exception') {
        const cause = this.lastFailure?.message === ending.message ? { cause: this.lastFailure.error } : undefined
        throw new PythonError(ending.type, ending.message, ending.traceback, cause)
      }
      if (ending.isMemory) throw new PythonError('MemoryError', `memory limit exceeded: ${maxMemory} bytes`)
      throw new PythonError('SystemError', `the interpreter stopped: ${ending.how}`)
    } catch (error) {
      if (error instanceof PythonError) error.stdout = stdout
      throw error
    } finally {
      clearTimeout(timer)
      if (signal !== undefined) unwatch(signal, controller)
    }
  }

  /** What this throws ends the script, whatever the script would catch. */
  private async answer({ name, positional, keywords }: Extract<SandboxMessage, { is: 'call' }>): Promise<CallOutcome> {
    const { maxCalls = 1000, onPause } = this.options
    if (++this.calls > maxCalls) throw new PythonError('RuntimeError', `more than ${maxCalls} tool calls (maxCalls)`)
    const tool = this.functions.get(name) as Relay | undefined
    const args = tool === undefined ? Object.fromEntries(keywords) : bind(tool, positional, keywords)
    let outcome =
      typeof args === 'string'
        ? tool?.[REJECTS]({}, args, this.callOptions)
        : this.bridge.call(tool?.name ?? name, args, this.callOptions)
    for (let answered: string | undefined; ; ) {
      try {
        return { returnValue: toPython(await outcome) }
      } catch (error) {
        this.controller.signal.throwIfAborted()
        if (!(error instanceof ToolPausedError)) return this.raise(error, typeof args === 'string')
        // An answer does not settle a call that staff have yet to decide.
        if (onPause === undefined || error.interrupt.id === answered) throw error
        answered = error.interrupt.id
        const decision = await untilAborted(Promise.resolve(onPause(error.interrupt)), this.controller.signal)
        outcome = this.bridge.resume(error.interrupt, decision, this.callOptions)
      }
    }
  }

  private raise(error: unknown, isMisfit: boolean): CallOutcome {
    const exception = exceptionFor(error)
    if (isMisfit && exception.type === 'ValueError') exception.type = 'TypeError'
    this.lastFailure = { error, message: exception.message }
    return { exception }
  }
}
