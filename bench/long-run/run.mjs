// A long run with a 5 MB result, 150 tools and two kills, against a server that keeps a vendor's rules and bills by them.
//
//   node bench/long-run/run.mjs [--steps 1000] [--door LangChain]

import { fork } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { startModelServer } from '../../__test__/support/model-server.mjs'
import { callAt, HUGE_STEP, SECRET } from './world.mjs'

/** `read` and `write` are the prices of the prompt cache, as a share of the input price. */
const CLAUDE = { model: 'claude-sonnet-4-5', contextWindow: 200_000, read: 0.1, write: 1.25 }
const GPT = { model: 'gpt-4o', contextWindow: 128_000, read: 0.5, write: 1 }

export const DOORS = {
  'Agent on Anthropic': CLAUDE,
  'Agent on OpenAI, streamed': GPT,
  'Agent on the AI SDK': CLAUDE,
  'AI SDK': CLAUDE,
  LangChain: GPT,
  Anthropic: CLAUDE,
}

/** `window` replaces the model's own, so that a short run meets it too. Gives what went wrong as `faults`. */
export async function longRun(door, { steps, window }) {
  const { model, contextWindow, read, write } = DOORS[door]
  const [firstKill, secondKill] = [1, 2].map((third) => Math.floor((steps * third) / 3) | 1)
  // Only a checkpoint can tell of a tool that was cut off. Every other kill comes during a model call.
  const hangAt = door.startsWith('Agent') ? secondKill : undefined
  const killsAt = new Set(hangAt === undefined ? [firstKill, secondKill] : [firstKill])
  const folder = mkdtempSync(join(tmpdir(), 'hookline-'))
  const faults = []
  const bills = []
  let child

  function tally(requests) {
    for (const { refused, bill } of requests) {
      if (refused) faults.push(`400: ${refused}`)
      bills.push(bill)
    }
  }

  function answer({ body }) {
    tally(server.requests.splice(0, server.requests.length - 1))
    const last = JSON.stringify(body.messages.at(-1))
    const step = Number(/"call_(\d+)"/.exec(last)?.[1] ?? -1) + 1
    if (killsAt.delete(step)) {
      child.kill('SIGKILL')
      return { hang: true }
    }
    if (step === HUGE_STEP + 2 && !last.includes(SECRET)) faults.push('recall did not find the middle of the result')
    if (step > 0 && (step - 1 === hangAt) !== /outcome unknown|"is_error":true|Error/i.test(last)) {
      faults.push(`step ${step - 1} gave ${last.slice(0, 300)}`)
    }
    if (step === steps) return 'All in order.'
    const call = callAt(step)
    const isOffered = body.tools.some((tool) => (tool.function ?? tool).name === call.name)
    if (!isOffered) faults.push(`step ${step} was not offered ${call.name}`)
    return { toolCalls: [call] }
  }

  const server = await startModelServer([], { fallback: answer, contextWindow: window ?? contextWindow })
  try {
    let [kills, text] = [0, undefined]
    for (; kills <= 2; kills++) {
      const input = JSON.stringify({ door, model, url: server.url, folder, steps, window, hangAt })
      const env = { ...process.env, LANGSMITH_TRACING: 'false', LANGCHAIN_TRACING_V2: 'false' }
      child = fork(fileURLToPath(new URL('driver.mjs', import.meta.url)), [input], { execArgv: [], env })
      child.on('message', (message) => {
        if (message === 'hanging') child.kill('SIGKILL')
        else text = message.answer
      })
      if ((await once(child, 'close'))[1] !== 'SIGKILL') break
    }
    tally(server.requests)
    if (text !== 'All in order.') faults.push('it did not end with the answer')
    const started = readFileSync(join(folder, 'started'), 'utf8').trim().split('\n').join()
    const expected = Array.from({ length: steps }, (_, step) => callAt(step).arguments.step ?? []).flat()
    if (started !== expected.join()) faults.push('the tools did not each run once, in order')
    const sum = (field) => bills.reduce((total, bill) => total + bill[field], 0)
    const [prompt, cached, written] = ['promptTokens', 'cacheReadTokens', 'cacheWriteTokens'].map(sum)
    return {
      faults,
      kills,
      requests: bills.length,
      largestPrompt: Math.max(...bills.map(({ promptTokens }) => promptTokens)),
      cachedShare: Number((cached / prompt).toFixed(3)),
      billedTokens: Math.round(prompt - cached - written + read * cached + write * written),
    }
  } finally {
    child?.kill('SIGKILL')
    await server.close()
    rmSync(folder, { recursive: true })
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const { values } = parseArgs({ options: { steps: { type: 'string', default: '1000' }, door: { type: 'string' } } })
  for (const door of values.door ? [values.door] : Object.keys(DOORS)) {
    const { faults, ...figures } = await longRun(door, { steps: Number(values.steps) })
    console.log(door, JSON.stringify(figures), `${faults.length} faults`, faults.slice(0, 5))
    if (faults.length > 0) process.exitCode = 1
  }
}
