// Plays one job through the pool. It reads the job as a line of JSON, warms up and says so, waits for another line, and
// then writes how each conversation went.

import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { composeMiddleware, createPoolMiddleware, createRetryMiddleware } from 'hookline'
import { OpenAIProvider } from 'hookline/openai'

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]()
const job = JSON.parse((await lines.next()).value)
const providers = job.keys.map(({ api_key, rpm }) => ({
  provider: new OpenAIProvider({ model: job.model, baseURL: job.url, apiKey: api_key }),
  maxRequestsPerMinute: rpm,
}))
const pool = composeMiddleware([createRetryMiddleware(), createPoolMiddleware({ providers, wait: true })]).wrap(
  providers[0].provider,
)

async function converse(opening, turns, due) {
  if (due > performance.now()) await sleep(due - performance.now())
  const lateMs = performance.now() - due
  const messages = [...opening]
  let cached = 0
  try {
    for (let turn = 0; turn < turns; turn++) {
      const { content, usage } = await pool.complete({ messages })
      cached += usage.cacheReadTokens ?? 0
      messages.push({ role: 'assistant', content }, { role: 'user', content: `Question ${turn}` })
    }
  } catch (error) {
    return { ms: performance.now() - due, lateMs, cached, error: error.message }
  }
  return { ms: performance.now() - due, lateMs, cached }
}

for (let number = 0; number < job.warmUps; number++)
  await converse([{ role: 'user', content: `Warm up ${number}` }], 1, 0)
console.log('"ready"')
await lines.next()
const start = performance.now()
const ends = []
for (const { opening, atMs } of job.talks) {
  const end = converse(opening, job.turns, start + atMs)
  ends.push(job.inTurn ? await end : end)
}
console.log(JSON.stringify(await Promise.all(ends)))
