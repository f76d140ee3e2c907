// The soak's tools, the built-ins that bring or guard them, and what their runs must show.

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import * as hookline from 'hookline'

/** How long approvals and delegated tasks are kept. By default it is a day, which would look like a leak. */
const TTL_MS = 20_000

export class PlannedError extends Error {}

function makeWorkspace() {
  const folder = mkdtempSync(join(tmpdir(), 'hookline-soak-'))
  mkdirSync(join(folder, 'tidy'))
  writeFileSync(join(folder, 'tidy', 'SKILL.md'), '---\nname: tidy\ndescription: Tidies up.\n---\nTidy up.\n')
  return folder
}

export function soakTools(random, maxLooks) {
  const folder = makeWorkspace()
  const seen = { looks: 0, mostLooks: 0, paid: 0, unapproved: 0, strays: 0 }
  /** The approvals that each payment has left. A cached reply asks for the same payment again. */
  const approvals = new Map()
  function grant(payment, change) {
    const left = (approvals.get(payment) ?? 0) + change
    if (left > 0) approvals.set(payment, left)
    else approvals.delete(payment)
    return left
  }
  let payments = 0

  const tool = (name, execute) => hookline.defineTool({ name, description: name, parameters: {}, execute })
  const look = tool('look', async (_, { principal }) => {
    seen.mostLooks = Math.max(seen.mostLooks, ++seen.looks)
    // It takes no time to stop, so a permit that an abort frees is free indeed.
    await new Promise(setImmediate)
    seen.looks--
    if (random.chance(0.1)) throw Object.assign(new PlannedError('tool'), { status: 503 })
    return `for ${principal}`
  })
  const pay = tool('pay', ({ payment }) => {
    seen[grant(payment, -1) >= 0 ? 'paid' : 'unapproved']++
    return sleep(random.below(5), 'Paid')
  })
  const helper = new hookline.Agent({
    name: 'helper',
    provider: {
      name: 'helper',
      complete: () => sleep(random.below(5), { id: 'r', content: 'Done', finishReason: 'stop' }),
    },
  })

  const ARGUMENTS = {
    look: () => ({ item: random.below(20) }),
    pay: () => ({ payment: payments++ }),
    search_tools: () => ({ query: 'write a file' }),
    read_file: () => ({ filePath: 'tidy/SKILL.md' }),
    use_skill: () => ({ skillName: 'tidy' }),
    delegate_to_helper: () => ({ task: 'Help' }),
  }
  const names = Object.keys(ARGUMENTS)
  const successes = Object.fromEntries(names.map((name) => [name, 0]))

  /** Answers a run's pause, and checks the results of its tools. `run` goes on with the conversation. */
  async function followUp(first, principal, run) {
    let result = first
    if (result?.finishReason === 'interrupted') {
      const [{ id, toolCall }] = result.interrupts
      const resume = [{ id, approved: random.chance(0.7) }]
      if (resume[0].approved) grant(toolCall.arguments.payment, 1)
      result = await run(result.messages, { resume })
    }
    for (const { toolCallId: name, result: value, error } of result?.toolResults ?? []) {
      if (error !== undefined) continue
      successes[name]++
      if (name === 'look' && value !== `for ${principal}`) seen.strays++
    }
    return result
  }

  return {
    list: [look, pay],
    middleware: [
      hookline.filesystem({ rootDirectory: folder }),
      hookline.skills({ skillPaths: [folder] }),
      hookline.agents({ agents: [helper], ttlMs: TTL_MS }),
      hookline.toolSearch({ always: names.filter((name) => name !== 'search_tools') }),
      hookline.toolApproval({ approved: ({ name }) => name !== 'pay', ttlMs: TTL_MS }),
      hookline.accessControl({ deny: ['write_file'] }),
      hookline.telemetry({ onCall() {} }),
      hookline.toolCache({ tools: ['look'], maxSize: 1000 }),
      hookline.toolRetry({ tools: ['look'], baseDelayMs: 2 }),
      hookline.toolLimit({ tools: ['look'], maxConcurrent: maxLooks, wait: true }),
    ],
    anyCall() {
      const name = random.pick(names)
      return { id: name, name, arguments: ARGUMENTS[name]() }
    },
    followUp,
    remove: () => rmSync(folder, { recursive: true }),
    checks: () => [
      [Object.values(successes).every(Boolean), `each tool gave results: ${JSON.stringify(successes)}`],
      [seen.strays === 0, `${seen.strays} results of a tool reached the wrong principal`],
      [seen.mostLooks <= maxLooks, `at most ${seen.mostLooks} runs of a tool at once, of ${maxLooks} allowed`],
      [
        seen.unapproved === 0,
        `${seen.unapproved} payments were made unapproved or twice, beside ${seen.paid} approved`,
      ],
    ],
  }
}
