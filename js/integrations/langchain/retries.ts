/**
 * Keeps a model from retrying beneath the pipeline.
 *
 * Only some of LangChain's packages heed a call's `maxRetries`. The others read a setting of the model, which other
 * callers share. So that setting is made to read differently during one of our attempts, and as before at any other time.
 */

import { AsyncLocalStorage } from 'node:async_hooks'
import { Data } from '../../adapter/index.js'
import type { Content } from './blocks.js'

const ATTEMPTS = new AsyncLocalStorage<true>()
const PREPARED = new WeakSet<object>()

function duringAttempts(holder: unknown, key: string, replacement: unknown): void {
  if (!Data.isRecord(holder) || PREPARED.has(holder)) return
  const old = Object.getOwnPropertyDescriptor(holder, key)
  if (!old?.configurable) return
  PREPARED.add(holder)
  const usual = (): unknown => (old.get ? old.get.call(holder) : old.value)
  Object.defineProperty(holder, key, {
    get: () => (ATTEMPTS.getStore() ? replacement : usual()),
    set: old.set ?? ((value: unknown) => Object.assign(old, { value })),
  })
}

/** The AWS SDK asks its strategy for leave to retry, and throws the request's own error if it gets none. */
const NO_AWS_RETRY = {
  acquireInitialRetryToken: async () => ({ getRetryCount: () => 0, getRetryDelay: () => 0 }),
  refreshRetryTokenForRetry: () => Promise.reject(new Error('hookline does the retrying')),
  recordSuccess() {},
}

/** Runs `send`, in which `chat` makes one request at most. */
export function withoutRetries<T>(chat: Content, send: () => T): T {
  const { caller, client } = chat
  // Gemini, Vertex and Groq go by the first, Mistral by the second, and a vendor's own client by the third.
  for (const holder of [caller, chat, client]) duringAttempts(holder, 'maxRetries', 0)
  duringAttempts(Data.isRecord(client) && client.config, 'retryStrategy', async () => NO_AWS_RETRY)
  return ATTEMPTS.run(true, send)
}
