// Runs the packed package under other runtimes, and in Next.js, which it installs into a temporary folder.
//
//   npm run check:runtimes -- [path of a node, bun or deno program, or `next`]...

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, renameSync, rmSync, symlinkSync } from 'node:fs'
import { basename, join } from 'node:path'
import { addDemo, checkDemo, DEMO_ENTRIES } from '../__test__/support/demo.mjs'
import {
  ENGINE,
  PLATFORM,
  packedProject,
  ROOT,
  readJson,
  removeProject,
  run,
  writeFiles,
} from '../__test__/support/project.mjs'
import { freePort } from '../__test__/support/redis.mjs'

const DENO_FLAGS = ['run', '--allow-ffi', '--allow-read', '--allow-env']

/** The demo stays on one thread. This job is woken from the engine's own, and must keep its async context. */
const IO_JOB = `
  import assert from 'node:assert/strict'
  import { AsyncLocalStorage } from 'node:async_hooks'
  import { Agent, createCacheMiddleware, sqliteStore } from 'hookline'
  import { scriptedProvider } from 'hookline/testing'
  const storage = new AsyncLocalStorage()
  const store = sqliteStore('cache.db')
  const cache = createCacheMiddleware({ store })
  await cache.clear()
  const agent = new Agent({ provider: scriptedProvider([() => storage.getStore()]), middleware: [cache] })
  for (const caller of ['first', 'second']) {
    assert.equal((await storage.run(caller, () => agent.run('Hello'))).content, 'first')
  }
  console.log('finished')`

async function checkRuntime(project, program) {
  const command = basename(program).startsWith('deno') ? [program, ...DENO_FLAGS] : [program]
  addDemo(project)
  for (const entry of DEMO_ENTRIES) await checkDemo(project, [...command, entry])
  writeFiles(project, { 'io.mjs': IO_JOB })
  assert.match((await run(project, program, [...command.slice(1), 'io.mjs'], {}, 50_000)).stdout, /finished/)
  console.log(`ok ${basename(program)} ${(await run(project, program, ['--version'])).stdout.match(/[\d.]+/)}`)
}

const NEXT_ENV = { NEXT_TELEMETRY_DISABLED: '1' }
const NEXT = 'node_modules/next/dist/bin/next'
const APP = {
  'app/agent.js': `
    import { Agent, createCacheMiddleware } from 'hookline'
    import { scriptedProvider } from 'hookline/testing'
    const agent = new Agent({ provider: scriptedProvider(['Once']), middleware: [createCacheMiddleware()] })
    export const ask = async () => (await agent.run('Hello')).content`,
  'app/chat/route.js': `
    import { ask } from '../agent.js'
    export const POST = async () => new Response(await ask())`,
  'app/layout.js': 'export default ({ children }) => <html><body>{children}</body></html>',
  'app/page.js': `
    import { redirect } from 'next/navigation'
    import { ask } from './agent.js'
    async function submit() {
      'use server'
      redirect('/?answer=' + (await ask()))
    }
    export default () => <form action={submit} />`,
}

async function callRouteAndAction(origin) {
  // The script has one reply, so the second comes from the cache.
  for (let call = 0; call < 2; call++) {
    assert.equal(await (await fetch(`${origin}/chat`, { method: 'POST' })).text(), 'Once')
  }
  const body = new FormData()
  body.set((await (await fetch(origin)).text()).match(/\$ACTION_ID_\w+/)[0], '')
  const response = await fetch(origin, { method: 'POST', body, headers: { origin }, redirect: 'manual' })
  assert.equal(response.headers.get('location'), '/?answer=Once')
}

async function checkServer(cwd, args) {
  const port = await freePort()
  const env = { ...process.env, ...NEXT_ENV, PORT: port, HOSTNAME: '127.0.0.1' }
  const server = spawn(process.execPath, args, { cwd, env, stdio: ['ignore', 'pipe', 'inherit'], timeout: 120_000 })
  const exited = once(server, 'exit')
  try {
    await Promise.race([
      exited,
      new Promise((ready) => server.stdout.on('data', (text) => /Ready/.test(text) && ready())),
    ])
    await callRouteAndAction(`http://127.0.0.1:${port}`)
  } finally {
    server.kill('SIGKILL')
    await exited
  }
}

async function checkNext(project) {
  await run(project, 'npm', ['install', '--no-audit', 'next@16', 'react@19', 'react-dom@19'])
  const installed = join(project, 'node_modules/hookline')
  const deployed = join(project, '../deployed')

  async function buildAndServe(layout, output) {
    const config = { serverExternalPackages: ['hookline'], output }
    writeFiles(project, { ...APP, 'next.config.mjs': `export default ${JSON.stringify(config)}` })
    for (const bundler of ['--turbopack', '--webpack']) {
      for (const folder of [join(project, '.next'), deployed]) rmSync(folder, { recursive: true, force: true })
      await run(project, process.execPath, [NEXT, 'build', bundler], NEXT_ENV)
      // Out of the project, the server has only what the build has traced.
      if (output) renameSync(join(project, '.next/standalone'), deployed)
      await (output ? checkServer(deployed, ['server.js']) : checkServer(project, [NEXT, 'start', '-H', '127.0.0.1']))
      console.log(`ok next ${bundler}, ${layout}`)
    }
  }

  await buildAndServe('standalone, from a tarball', 'standalone')

  mkdirSync(join(project, 'packages'))
  renameSync(installed, join(project, 'packages/hookline'))
  symlinkSync(join(project, 'packages/hookline'), installed, 'junction')
  await buildAndServe('through a workspace link')
  rmSync(installed)
  renameSync(join(project, 'packages/hookline'), installed)

  const platformPackage = join(project, `node_modules/hookline-${PLATFORM}`)
  writeFiles(platformPackage, { 'package.json': readJson(ROOT, 'npm', PLATFORM, 'package.json') })
  renameSync(join(installed, 'dist', ENGINE), join(platformPackage, ENGINE))
  await buildAndServe('standalone, with a platform package', 'standalone')
}

const targets = process.argv.length > 2 ? process.argv.slice(2) : ['bun', 'deno', 'next']
for (const target of targets) {
  const project = await packedProject()
  try {
    await (target === 'next' ? checkNext(project) : checkRuntime(project, target))
  } finally {
    removeProject(project)
  }
}
