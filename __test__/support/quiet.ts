/** Fails a test that prints or warns. One that expects to should spy on the console, or use `catchWarnings`. */

import { afterAll, afterEach, expect } from 'vitest'

const printed: string[] = []

function note<T extends object>(holder: T, method: keyof T): void {
  const original = holder[method] as (...args: unknown[]) => unknown
  const noting = (...args: unknown[]): unknown => {
    if (String(args[0]) !== '') printed.push(String(args[0]))
    return original.apply(holder, args)
  }
  Object.assign(holder, { [method]: noting })
}

for (const method of ['debug', 'log', 'info', 'warn', 'error'] as const) note(console, method)
note(process.stderr, 'write')
note(process, 'emitWarning')

const check = (): void => expect(printed.splice(0), 'what the test printed').toEqual([])
afterEach(check)
afterAll(check)
