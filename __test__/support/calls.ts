import { composeMiddleware } from 'hookline'
import { afterEach, beforeEach, vi } from 'vitest'

export const ask = (content = 'Hello', fields = {}) => ({ messages: [{ role: 'user', content }], ...fields })

export const reply = (content = 'Hi', fields = {}) => ({ id: 'r1', content, finishReason: 'stop', ...fields })

export const usage = (promptTokens, completionTokens) => ({
  promptTokens,
  completionTokens,
  totalTokens: promptTokens + completionTokens,
})

export const httpError = (status, headers = {}) => Object.assign(new Error(`HTTP ${status}`), { status, headers })

export const contextOf = (content = 'Hello', fields = {}) => {
  const request = ask(content)
  return { messages: request.messages, tools: [], metadata: {}, request, ...fields }
}

/** A provider that answers with `answer(request, options, number)`, and records its calls. */
export function model(answer = (request) => reply(`Re: ${request.messages.at(-1).content}`), fields = {}) {
  const calls = []
  return {
    name: 'model',
    calls,
    async complete(request, options) {
      return answer(request, options, calls.push({ request, options, at: Date.now() }))
    },
    ...fields,
  }
}

/** A provider that streams what the generator `produce(request, options, number)` yields; a string is a text chunk. */
export function streamingModel(produce) {
  const provider = model(() => {
    throw new Error('This model only streams')
  })
  provider.stream = async function* (request, options) {
    const number = provider.calls.push({ request, options, at: Date.now() })
    for await (const piece of produce(request, options, number)) {
      yield typeof piece === 'string' ? { id: 'r1', delta: { content: piece } } : { id: 'r1', delta: {}, ...piece }
    }
  }
  return provider
}

export const STOP = { finishReason: 'stop' }

export const through = (middleware, provider) => composeMiddleware(middleware).wrap(provider)

export async function collect(stream) {
  const items = []
  for await (const item of stream) items.push(item)
  return items
}

export const textOf = (chunks) => chunks.map((chunk) => chunk.delta.content ?? '').join('')

/** What a promise rejects with. */
export const failureOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`Expected a failure, but got ${JSON.stringify(value)}`)),
    (error) => error,
  )

/** Records how a promise ends, for tests that move time before they look. */
export function track(promise) {
  const state = { status: 'pending' }
  promise.then(
    (value) => Object.assign(state, { status: 'fulfilled', value, at: Date.now() }),
    (error) => Object.assign(state, { status: 'rejected', error, at: Date.now() }),
  )
  return state
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))

export const untilAborted = (signal) =>
  new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)))

export const advance = (ms = 0) => vi.advanceTimersByTimeAsync(ms)

export function useFakeTime() {
  beforeEach(() => {
    vi.useFakeTimers({ now: new Date('2030-01-01T00:00:00Z') })
  })
  afterEach(() => {
    vi.useRealTimers()
    vi.restoreAllMocks()
  })
}
