// Starts real Redis servers on loopback, for tests, examples and benchmarks.
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

/** Set `HOOKLINE_REDIS_SERVER` to run another build, such as `valkey-server`. */
const SERVER = process.env.HOOKLINE_REDIS_SERVER || 'redis-server'

/** Whether there is a server to start. Skip what needs one if there is not. */
export const hasRedis = spawnSync(SERVER, ['--version']).status === 0

if (!hasRedis) {
  if (process.env.HOOKLINE_REQUIRE_REDIS === '1') {
    throw new Error(`${SERVER} is not installed, and HOOKLINE_REQUIRE_REDIS=1 allows no skip`)
  }
  process.stderr.write(`\n*** SKIPPED: everything that needs Redis, because ${SERVER} is not installed ***\n\n`)
}

/** @returns {Promise<number>} */
export async function freePort() {
  const probe = createServer().listen(0, '127.0.0.1')
  await once(probe, 'listening')
  const { port } = probe.address()
  await once(probe.close(), 'close')
  return port
}

const running = new Set()
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL')
})

function launch(args) {
  const child = spawn(SERVER, args, { stdio: ['ignore', 'pipe', 'inherit'] })
  running.add(child)
  return new Promise((resolve, reject) => {
    let log = ''
    child.stdout.on('data', (text) => {
      log += text
      if (/ready to accept connections/i.test(log)) resolve(child)
    })
    child.on('error', reject).on('close', () => {
      running.delete(child)
      reject(new Error(`${SERVER} did not start:\n${log}`))
    })
  })
}

/**
 * Starts a server on a free port. It saves nothing unless `args` say so; with `tls` the port speaks only TLS.
 *
 * @param {{ args?: string[], tls?: boolean }} [options]
 */
export async function startRedis({ args = [], tls = false } = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'hookline-redis-'))
  let port
  let child
  const start = async () => {
    const listen = tls ? ['--port', '0', '--tls-port', `${port}`] : ['--port', `${port}`]
    child = await launch([...listen, '--bind', '127.0.0.1', '--dir', dir, '--save', '', ...args])
  }
  const kill = async () => {
    if (!running.has(child)) return
    child.kill('SIGKILL')
    await once(child, 'close')
  }
  // Another process may take the port between the probe and the start.
  for (let attempt = 1; !child; attempt++) {
    port = await freePort()
    await start().catch((error) => {
      if (attempt === 5 || !/already in use/.test(error.message)) throw error
    })
  }
  return {
    /** @type {number} */
    port,
    url: `${tls ? 'rediss' : 'redis'}://127.0.0.1:${port}`,
    /** Ends the server at once, as a crash would. */
    kill,
    /** Kills the server if it runs, and starts it on the same port. */
    restart: () => kill().then(start),
    /** Stalls the server: its connections stay open, and nothing answers. Unix only. */
    freeze: () => void child.kill('SIGSTOP'),
    thaw: () => void child.kill('SIGCONT'),
    /** Ends the server and deletes its folder. */
    stop: () => kill().then(() => rmSync(dir, { recursive: true, force: true })),
  }
}
