import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { afterAll, beforeAll, expect, it, vi } from 'vitest'

const desk = { output: '', servers: [], staff: '' }
let child: ReturnType<typeof spawn>

beforeAll(async () => {
  const env = { ...process.env, PORTS: '0,0', OPENAI_API_KEY: '', REDIS_URL: '' }
  child = spawn(process.execPath, ['examples/support-desk/main.mjs'], { env, stdio: ['ignore', 'pipe', 'inherit'] })
  child.stdout.on('data', (data) => {
    desk.output += data
  })
  await vi.waitUntil(() => desk.output.includes('429'), { timeout: 50_000 })
  desk.servers = desk.output.match(/Servers: (.*)/)[1].split(' ')
  desk.staff = desk.output.match(/\/staff\?key=.*/)[0]
})

afterAll(async () => {
  child.kill()
  expect(await once(child, 'exit')).toEqual([0, null])
})

const chat = (server, tenant, conversation, body) =>
  fetch(`${desk.servers[server]}/chat/${conversation}`, {
    method: 'POST',
    headers: { authorization: `Bearer ${tenant}` },
    body,
  })
const say = async (...args) => (await chat(...args)).text()
const page = async (server) => (await fetch(desk.servers[server] + desk.staff)).text()
const decide = (server, id, approved, path = desk.staff) =>
  fetch(desk.servers[server] + path, {
    method: 'POST',
    body: new URLSearchParams({ id, approved }),
    redirect: 'manual',
  })
const waitingId = async (server) => (await page(server)).match(/name="id" value="([^"]+)"/)[1]

it('holds a tenant to its plan across both processes, with a 429, and serves the others', async () => {
  const replies = []
  for (const at of [0, 1, 2, 3]) {
    const reply = await chat(at % 2, 'corner-shop', at, `Question ${at}`)
    replies.push([reply.status, reply.headers.get('x-ratelimit-remaining-requests'), reply.headers.has('retry-after')])
    await reply.text()
  }
  expect(replies).toEqual([
    [200, '2', false],
    [200, '1', false],
    [200, '0', true],
    [429, '0', true],
  ])
  const other = await chat(1, 'globex', 1, 'Question')
  expect([other.headers.get('transfer-encoding'), await other.text()]).toEqual([
    'chunked',
    expect.stringContaining('Thank you'),
  ])
  expect((await chat(0, 'nobody', 1, 'Question')).status).toBe(401)
})

it('refunds once, after staff have said yes in another process, and shows what a tenant wrote as text', async () => {
  expect(await say(0, 'acme', 'refund', 'Refund order <script>alert(1)</script>')).toContain('Our staff')
  expect(await say(1, 'acme', 'refund', 'I approve it myself')).toContain('Our staff')
  const shown = await page(1)
  expect([shown.includes('<script>'), shown.includes('&#60;script&#62;alert(1)')]).toEqual([false, true])

  const id = await waitingId(1)
  expect((await decide(0, id, 'yes', '/staff?key=guess')).status).toBe(403)
  expect([(await decide(1, id, 'yes')).status, (await decide(0, id, 'no')).status]).toEqual([303, 409])
  const replies = await Promise.all([0, 1].map((server) => say(server, 'acme', 'refund', '')))
  expect(replies.join()).toContain('is refunded')
  await vi.waitUntil(() => desk.output.includes('Refunded'))
  expect([desk.output.match(/Refunded/g).length, await page(0)]).toEqual([
    1,
    expect.stringContaining('approved by staff'),
  ])
})

it('tells a customer of a denial', async () => {
  await say(0, 'globex', 'denied', 'Refund order B2')
  await decide(0, await waitingId(0), 'no')
  expect(await say(1, 'globex', 'denied', '')).toContain('declined')
})

it('shows the spend of both processes by day', async () => {
  const row = /<td>\d{4}-\d\d-\d\d<td>corner-shop<td>3<td>\$0\.000[1-9]/
  await vi.waitFor(async () => expect(await page(0)).toMatch(row), { timeout: 20_000 })
})
