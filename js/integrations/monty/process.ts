/**
 * A script's own process. The interpreter is synchronous native code: in this process a loop would block every other
 * call, and a crash would end them.
 */

import { spawn } from 'node:child_process'
import { on } from 'node:events'
import { pathToFileURL } from 'node:url'
import { HooklineError, resolvePeer, unwatch, watch } from '../../internal.js'
import { type CallOutcome, type SandboxMessage, type ScriptSetup, sandbox } from './sandbox.js'

/** Each process takes some tens of megabytes, and a model can ask for any number at once. */
const MAX_PROCESSES = 16
let running = 0
const waiting = new Set<() => void>()

function takePlace(signal: AbortSignal): Promise<void> {
  signal.throwIfAborted()
  if (running < MAX_PROCESSES) {
    running++
    return Promise.resolve()
  }
  return new Promise((resolve, reject) => {
    const admit = (): void => {
      unwatch(signal, target)
      resolve()
    }
    const target = { abort: (reason: unknown) => waiting.delete(admit) && reject(reason) }
    waiting.add(admit)
    watch(signal, target)
  })
}

function leavePlace(): void {
  const [admit] = waiting
  if (admit === undefined) running--
  else if (waiting.delete(admit)) admit()
}

function findMonty(): string {
  try {
    return pathToFileURL(resolvePeer('@pydantic/monty')).href
  } catch (cause) {
    throw new HooklineError('MISSING_PEER', 'hookline/monty needs its peer: npm install @pydantic/monty', { cause })
  }
}

export type ScriptEnd = Exclude<SandboxMessage, { is: 'call' }> | { is: 'death'; isMemory: boolean; how: string }

/** Runs a job until it ends, `signal` fires or `answer` throws. The process does not outlive that. */
export async function runInProcess(
  job: Omit<ScriptSetup, 'monty'>,
  signal: AbortSignal,
  onPrinted: (text: string) => void,
  answer: (call: Extract<SandboxMessage, { is: 'call' }>) => Promise<CallOutcome>,
): Promise<ScriptEnd> {
  const monty = findMonty()
  await takePlace(signal)
  let stop = (): void => {}
  try {
    // None of the host's secrets go along.
    const env = { ELECTRON_RUN_AS_NODE: '1', LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH }
    const child = spawn(process.execPath, ['--eval', `(${sandbox})()`], {
      stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
      serialization: 'advanced',
      windowsHide: true,
      env,
    })
    stop = () => void child.kill('SIGKILL')
    const death = { is: 'death' as const, isMemory: false, how: '' }
    child.stdout?.on('data', () => Object.assign(death, { isMemory: true }))
    child.stderr?.on('data', (chunk) => Object.assign(death, { how: `${death.how}${chunk}`.slice(-1000) }))
    // A send that fails means that the process has died, which `close` reports.
    const send = (message: object): boolean => child.send(message, () => {})
    const reports = on(child, 'message', { signal, close: ['close'] } as { signal: AbortSignal })
    child.on('error', () => {})
    if (child.pid !== undefined) send({ ...job, monty })
    for await (const [report] of reports as AsyncIterable<[SandboxMessage]>) {
      onPrinted(report.printed)
      if (report.is !== 'call') return report
      send(await answer(report))
    }
    return { ...death, how: `${child.signalCode ?? `exit code ${child.exitCode}`} ${death.how}`.trim() }
  } catch (error) {
    throw signal.aborted ? signal.reason : error
  } finally {
    stop()
    leavePlace()
  }
}
