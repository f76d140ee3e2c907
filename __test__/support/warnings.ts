import { onTestFinished, vi } from 'vitest'

/** Collects the messages of the present test's warnings that have `code`. Any other is still emitted. */
export function catchWarnings(code: string): string[] {
  const [messages, emit] = [[] as string[], process.emitWarning.bind(process)]
  const spy = vi.spyOn(process, 'emitWarning').mockImplementation((message, options) => {
    if (options?.code === code) messages.push(String(message))
    else emit(message, options)
  })
  onTestFinished(() => spy.mockRestore())
  return messages
}
