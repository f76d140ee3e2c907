// Runs the demo in a user's project, and checks that it did its job.
import assert from 'node:assert/strict'
import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { ROOT, run, writeFiles } from './project.mjs'

/** `demo.mjs` is the demo, and `demo-in-worker.mjs` loads it in a worker thread and nowhere else. */
export const DEMO_ENTRIES = ['demo.mjs', 'demo-in-worker.mjs']

export function addDemo(project) {
  cpSync(join(ROOT, 'examples/demo.mjs'), join(project, 'demo.mjs'))
  writeFiles(project, {
    'demo-in-worker.mjs': `import { Worker } from 'node:worker_threads'
      new Worker(new URL('demo.mjs', import.meta.url))`,
  })
}

export async function checkDemo(project, [program, ...args], env = { OPENAI_API_KEY: '' }) {
  const { stdout } = await run(project, program, args, env, 50_000)
  assert.deepEqual(stdout.match(/(?<=Requests to the model: )\d+/g), ['3', '0', '2'], stdout)
  assert.equal(stdout.match(/In Paris it is sunny/g)?.length, 2, stdout)
  assert.match(stdout, /retrying in.*from the cache.*Refused by the rate limit/s)
}
