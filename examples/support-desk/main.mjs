// A support desk for several tenants: two processes on one store. It needs no key.
//
//   npm run desk
//
// PORTS chooses the two ports. REDIS_URL takes the place of a SQLite file in a temporary folder, and OPENAI_API_KEY
// that of the stand-in model. Set REDACTION_SECRET to keep the cache's entries good across restarts.

import { fork } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

const folder = mkdtempSync(join(tmpdir(), 'support-desk-'))
const env = {
  REDACTION_SECRET: randomUUID(),
  ...process.env,
  DATABASE: join(folder, 'desk.db'),
  STAFF_KEY: randomUUID(),
}
const ports = (process.env.PORTS ?? '3000,3001').split(',')
const servers = ports.map((port) => fork(new URL('server.mjs', import.meta.url), { env: { ...env, PORT: port } }))
const exits = servers.map((server) => once(server, 'exit'))

const stop = () => {
  for (const server of servers) server.kill()
}
process.on('SIGINT', stop).on('SIGTERM', stop)

Promise.all(servers.map((server) => once(server, 'message'))).then(([[first], [second]]) => {
  const chat = (url, tenant, body) => `curl -Ni ${url}/chat/1 -H 'authorization: Bearer ${tenant}' -d '${body}'`
  console.log(`Servers: ${first} ${second}
Staff page: ${first}/staff?key=${env.STAFF_KEY}

Ask for a refund, decide it on the staff page, and come back to the other process:
  ${chat(first, 'acme', 'Please refund order A7')}
  ${chat(second, 'acme', '')}

The free plan's fourth question in a minute gets a 429:
  ${chat(first, 'corner-shop', 'Where is my parcel?')}`)
})

const [code] = await Promise.race(exits)
stop()
await Promise.all(exits)
rmSync(folder, { recursive: true })
process.exitCode = code ?? 0
