import { randomUUID } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { filesystem, StoreError, toolApproval } from 'hookline'
import { expect, it } from 'vitest'
import { failureOf } from '../support/calls'
import { approve, calling, no, payer, toolTexts, yes } from './fixtures'
import { onSharedStores, start } from './processes'

onSharedStores((shared) => {
  async function pause() {
    const own = payer({ middleware: [toolApproval({ approved: [], store: shared.store })] })
    const paused = await own.agent.run('Pay', { principal: 'ann' })
    const log = join(shared.folder, randomUUID())
    writeFileSync(log, '')
    const race = async (inputs) => {
      const given = { address: shared.address, log, messages: paused.messages, resume: yes(paused) }
      const others = inputs.map((input) => start(new URL('resumer.mjs', import.meta.url), { ...given, ...input }))
      await Promise.all(others.map(({ next }) => next()))
      for (const { child } of others) child.send('go')
      return others
    }
    return { ...own, paused, race, payments: () => readFileSync(log, 'utf8') }
  }

  it('runs the tool once when four processes race to resume, and each of them then ends by itself', async () => {
    const { race, payments } = await pause()
    const others = await race([{}, {}, {}, {}])
    const outcomes = await Promise.all(others.map(({ next }) => next()))
    expect(payments()).toBe('5\n')
    expect(outcomes).toEqual(Array(4).fill(outcomes[0]))
    expect(outcomes[0]).toMatch(/^Paid by/)
    for (const { exited } of others) expect(await exited).toEqual([0, null])
  })

  it('lets either a yes or a no win a race, never both', async () => {
    const { race, payments, paused } = await pause()
    const [, denial] = await Promise.all((await race([{}, { resume: no(paused) }])).map(({ next }) => next()))
    expect(payments()).toBe(denial === 'APPROVAL_ALREADY_DECIDED' ? '5\n' : '')
  })

  it('says that the outcome is unknown when the process died inside the tool', async () => {
    const { race, payments, paused, agent, pay } = await pause()
    const [{ exited }] = await race([{ dies: true, leaseMs: 300 }])
    await exited
    expect(toolTexts(await approve(agent, paused, { principal: 'ann' }))).toEqual([expect.stringContaining('unknown')])
    expect([payments(), pay.runs]).toEqual(['5\n', []])
  })

  it('applies approved edits of one file in call order', async () => {
    const filePath = randomUUID()
    writeFileSync(join(shared.folder, filePath), '<0>')
    const steps = Array.from({ length: 12 }, (_, n) => [
      'search_and_replace',
      { filePath, edits: [{ search: `<${n}>`, replace: `<${n + 1}>` }] },
    ])
    const middleware = [
      filesystem({ rootDirectory: shared.folder }),
      toolApproval({ approved: [], store: shared.store }),
    ]
    const { agent } = payer({ replies: [calling(...steps), 'Done.'], middleware })
    await approve(agent, await agent.run('Edit'))
    expect(readFileSync(join(shared.folder, filePath), 'utf8')).toBe('<12>')
  })

  it.runIf(shared.kind === 'Redis')('runs nothing while the server is gone', async () => {
    const { paused, agent, pay } = await pause()
    await shared.redis.kill()
    expect(await failureOf(approve(agent, paused, { principal: 'ann' }))).toBeInstanceOf(StoreError)
    expect(pay.runs).toEqual([])
  })
})
