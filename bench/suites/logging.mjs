// A call with its two JSON lines written to a file, beside pino writing the same fields to the same file.

import { execFileSync } from 'node:child_process'
import { mkdtempSync, openSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { composeMiddleware, createLoggingMiddleware } from 'hookline'
import pino from 'pino'
import { compare, conversation } from '../measure.mjs'

if (process.argv[2] === undefined) {
  const folder = mkdtempSync(join(tmpdir(), 'hookline-bench-'))
  const stderr = openSync(join(folder, 'log'), 'a')
  execFileSync(process.execPath, [process.argv[1], 'with stderr in a file'], { stdio: ['ignore', 'inherit', stderr] })
  rmSync(folder, { recursive: true })
} else {
  const usage = { promptTokens: 10, completionTokens: 5, totalTokens: 15 }
  const provider = {
    name: 'instant',
    complete: async () => ({ id: 'r', content: 'Sunny', finishReason: 'stop', usage }),
  }
  const logged = composeMiddleware([createLoggingMiddleware({ format: 'json' })]).wrap(provider)
  const logger = pino({ base: { name: 'hookline' } }, pino.destination(2))
  const request = { messages: conversation(20) }
  let serial = 2 ** 44
  async function withPino(call) {
    const [callId, start] = [(serial++).toString(16), Date.now()]
    logger.info({ callId, provider: provider.name, messages: request.messages.length, tools: 0 }, 'request')
    const reply = await call()
    const { finishReason } = reply
    logger.info(
      { callId, durationMs: Date.now() - start, finishReason, cached: false, retries: 0, ...reply.usage },
      'response',
    )
    return reply
  }
  const unlogged = composeMiddleware([]).wrap(provider)
  const ours = () => logged.complete(request)
  const work = 'a call logged as JSON'
  await compare({
    work,
    ours,
    peers: { 'pino round the bare provider': () => withPino(() => provider.complete(request)) },
    target: 1,
  })
  await compare({
    work,
    ours,
    peers: { 'pino round an empty pipeline': () => withPino(() => unlogged.complete(request)) },
  })
}
