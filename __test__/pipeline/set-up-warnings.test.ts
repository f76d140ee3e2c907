/** Lists that work, but do less than their author will expect. */

import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import {
  composeMiddleware,
  createCacheMiddleware,
  createRedactionMiddleware,
  type Middleware,
  memoryStore,
  sqliteStore,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { expect, it, onTestFinished } from 'vitest'
import { catchWarnings } from '../support/warnings.js'

const messages = [{ role: 'user' as const, content: 'Write to ann@example.com' }]
const context = () => ({ messages, tools: [], metadata: {}, request: { messages } })

const refuse = (): never => {
  throw new Error('Refused')
}

it.each(['wrapRequest', 'wrapAttempt', 'onChunk'])('the manual methods warn once that they skip %s', async (hook) => {
  const warnings = catchWarnings('HOOKLINE_HOOK_SKIPPED')
  const pipeline = composeMiddleware([
    { name: 'plain', beforeRequest() {} },
    { name: 'guard', [hook]: refuse },
  ])
  expect(warnings).toEqual([])
  for (const _ of [1, 2]) await pipeline.runBeforeRequest(context())
  expect(warnings).toEqual([expect.stringContaining(`"guard" has \`${hook}\``)])
})

it('the manual methods for tools warn once that they skip handle', async () => {
  const warnings = catchWarnings('HOOKLINE_HANDLE_SKIPPED')
  const pipeline = composeMiddleware([{ name: 'guard', handle: refuse }])
  await pipeline.runBeforeRequest(context())
  expect(warnings).toEqual([])
  await pipeline.runOnToolCall({ id: 'a', name: 'refund', arguments: {} }, context())
  await pipeline.runOnToolResult({ toolCallId: 'a', result: 'paid' }, context())
  expect(warnings).toEqual([expect.stringContaining('"guard" has `handle`')])
})

it('redaction without a secret warns once beside a cache that processes share, and the secret cures it', async () => {
  const warnings = catchWarnings('HOOKLINE_REDACTION_WITHOUT_SECRET')
  const folder = mkdtempSync(join(tmpdir(), 'hookline-'))
  const store = sqliteStore(join(folder, 'state.db'))
  onTestFinished(() => store.close().then(() => rmSync(folder, { recursive: true })))
  const isHit = async (redaction: Middleware) => {
    const pipeline = composeMiddleware([createCacheMiddleware({ store }), redaction])
    return (await pipeline.wrap({ ...scriptedProvider(['Done']), id: 'one' }).complete({ messages })).cached === true
  }
  composeMiddleware([createCacheMiddleware(), createRedactionMiddleware()])
  composeMiddleware([createCacheMiddleware({ store: memoryStore() }), createRedactionMiddleware()])
  for (const hit of [false, true]) expect(await isHit(createRedactionMiddleware({ secret: 'shared' }))).toBe(hit)
  expect(warnings).toEqual([])
  const redaction = createRedactionMiddleware()
  for (const hit of [false, true]) expect(await isHit(redaction)).toBe(hit)
  expect(warnings).toEqual([expect.stringContaining('the same `secret`')])
})
