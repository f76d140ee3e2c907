// Importing the package and making a first call in a new process. Node's own start is left out on both sides.

import { execFileSync } from 'node:child_process'
import { report } from '../measure.mjs'

const OURS = `
  const { Agent, createCacheMiddleware, createRetryMiddleware } = await import('hookline')
  const provider = { name: 'instant', complete: async () => ({ id: 'r', content: 'Hi', finishReason: 'stop' }) }
  await new Agent({ provider, middleware: [createCacheMiddleware(), createRetryMiddleware()] }).run('Hello')`

const THEIRS = `
  const { generateText } = await import('ai')
  const usage = { inputTokens: {}, outputTokens: {} }
  const doGenerate = async () => ({ content: [], finishReason: { unified: 'stop' }, usage, warnings: [] })
  await generateText({ model: { specificationVersion: 'v4', provider: 'p', modelId: 'm', doGenerate }, prompt: 'Hello' })`

function micros(program) {
  const timed = `const start = performance.now(); ${program}; const ms = performance.now() - start; console.log('%s', ms)`
  return Number(execFileSync(process.execPath, ['--input-type=module', '--eval', timed])) * 1000
}

const runs = Array.from({ length: 15 }, () => [OURS, THEIRS].map(micros))
const [ours, theirs] = [0, 1].map((side) => Math.min(...runs.map((run) => run[side])))
report({ work: 'import and a first call', ours, peer: 'ai', theirs, target: 5 })
