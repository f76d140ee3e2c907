// One process of the desk. A real one has its own sign-in: here a tenant's name is its token.

import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { BudgetExceededError, RateLimitError, rateLimitHeaders } from 'hookline'
import { agent, approval, budget, quota, spend, store, TENANTS } from './desk.mjs'
import { staffPage } from './page.mjs'

const MAX_BODY_BYTES = 10_000
const WEEK_MS = 7 * 86_400_000
const PLAIN = { 'content-type': 'text/plain; charset=utf-8', 'x-content-type-options': 'nosniff' }
const STATUSES = { APPROVAL_NOT_FOUND: 404, APPROVAL_ALREADY_DECIDED: 409, STORE_UNAVAILABLE: 503 }

const end = (response, status, message, headers) =>
  response.writeHead(status, { ...PLAIN, ...headers }).end(`${message}\n`)

/** Streams the agent's reply to `message`. While a call waits for staff, any request goes on with that instead. */
async function chat(response, principal, conversation, message) {
  const key = JSON.stringify([principal, conversation])
  const saved = await store.get(key)
  const { messages, isPaused } = JSON.parse(saved ?? '{ "messages": [] }')
  if (!isPaused && message === '') return end(response, 400, 'Send a message as the body.')
  if (!isPaused) messages.push({ role: 'user', content: message })

  const left = new AbortController()
  response.on('close', () => left.abort())
  // A refusal is thrown before the first event, while the status can still be chosen.
  for await (const { type, data } of agent.stream(messages, { principal, signal: left.signal })) {
    if (type !== 'content' && type !== 'done') continue
    if (!response.headersSent) response.writeHead(200, { ...PLAIN, ...rateLimitHeaders(await quota.status(principal)) })
    if (type === 'content') {
      response.write(data)
    } else {
      const next = { messages: data.messages, isPaused: data.interrupts.length > 0 }
      await store.compareAndSwap(key, saved, JSON.stringify(next), { ttlMs: WEEK_MS })
      response.end(next.isPaused ? 'Our staff will look at this. Ask again to hear what they decide.\n' : '\n')
    }
  }
}

async function showStaffPage(response) {
  const standing = async ([tenant, plan]) => ({ tenant, plan, ...(await budget.status(tenant)) })
  const [pending, approved, denied] = await Promise.all(
    ['pending', 'approved', 'denied'].map((status) => approval.list({ status })),
  )
  const page = staffPage({
    pending,
    decided: [...approved, ...denied].sort((a, b) => b.decidedAt - a.decidedAt),
    days: await spend.report({ by: ['day', 'principal'] }),
    plans: await Promise.all([...TENANTS].map(standing)),
  })
  response.writeHead(200, { 'content-type': 'text/html; charset=utf-8' }).end(page)
}

async function route(request, response) {
  const { pathname, searchParams } = new URL(request.url, 'http://desk')
  const isPost = request.method === 'POST'
  if (request.headers['transfer-encoding'] || request.headers['content-length'] > MAX_BODY_BYTES) {
    return end(response, 413, `Send at most ${MAX_BODY_BYTES} bytes, with their length.`)
  }
  const body = await text(request)
  if (isPost && pathname.startsWith('/chat/')) {
    const tenant = request.headers.authorization?.replace(/^Bearer /, '')
    if (!TENANTS.has(tenant)) return end(response, 401, 'Unknown tenant.')
    return chat(response, tenant, pathname, body.trim())
  }
  if (pathname !== '/staff') return end(response, 404, 'Not found.')
  if (searchParams.get('key') !== process.env.STAFF_KEY) return end(response, 403, 'For staff only.')
  if (!isPost) return showStaffPage(response)
  const form = new URLSearchParams(body)
  await approval.decide(form.get('id'), { approved: form.get('approved') === 'yes', by: 'staff' })
  response.writeHead(303, { location: `/staff?${searchParams}` }).end()
}

const server = createServer((request, response) =>
  route(request, response).catch((error) => {
    const isRefusal = error instanceof RateLimitError || error instanceof BudgetExceededError
    const status = isRefusal ? 429 : STATUSES[error.code]
    if (response.destroyed) return
    if (status === undefined) console.error(error)
    if (response.headersSent) response.destroy()
    else end(response, status ?? 500, status ? error.message : 'Something went wrong.', rateLimitHeaders(error))
  }),
)
server.listen(Number(process.env.PORT), '127.0.0.1', () => process.send(`http://127.0.0.1:${server.address().port}`))

// Closing the store saves the last second of spend.
const stop = () => server.close(() => store.close().then(() => process.exit()))
process.once('SIGTERM', stop).once('SIGINT', stop).once('disconnect', stop)
