import { randomUUID } from 'node:crypto'
import { ToolBridge, toolApproval } from 'hookline'
import { describe, expect, it } from 'vitest'
import { open as openStore, usePlaces } from '../stores/places'
import { approve, payer, recording, toolTexts } from './fixtures'
import { onSharedStores, start } from './processes'

const YES = { approved: true, by: 'maria' }

function desk(store, name = randomUUID()) {
  const approval = toolApproval({ approved: [], approver: 'staff', store, name })
  const bridge = new ToolBridge({ tools: [recording('pay')], middleware: [approval] })
  const open = (n, principal) => bridge.call('pay', { n }, { principal }).catch((error) => error.interrupt.id)
  async function all(options = {}) {
    const ids = []
    for (let page = await approval.list(options); page.length > 0; ) {
      ids.push(...page.map(({ id }) => id))
      page = await approval.list({ ...options, after: page.at(-1).cursor })
    }
    return ids
  }
  return { approval, name, open, all }
}

function paging(storeOf) {
  it('pages through requests by principal and status, while others are decided', async () => {
    const { approval, open, all } = desk(storeOf())
    const ids = await Promise.all(Array.from({ length: 300 }, (_, n) => open(n, n % 3 ? 'ann' : 'bob')))
    const waiting = await all({ limit: 70 })
    expect(waiting.toSorted()).toEqual(ids.toSorted())
    expect(await all({ principal: 'bob' })).toEqual(waiting.filter((id) => ids.indexOf(id) % 3 === 0))
    expect(await all({ principal: 'nobody' })).toEqual([])

    const page = await approval.list({ limit: 10 })
    await Promise.all(waiting.slice(0, 200).map((id) => approval.decide(id, YES)))
    for (const id of waiting.slice(280, 283)) await approval.decide(id, { ...YES, approved: false })
    expect((await approval.list({ limit: 1, after: page[9].cursor }))[0].id).toBe(waiting[200])
    expect(await all()).toEqual(waiting.slice(200).toSpliced(80, 3))
    expect((await all({ status: 'approved', limit: 60 })).toSorted()).toEqual(waiting.slice(0, 200).toSorted())
    expect(await all({ status: 'denied', limit: 2 })).toEqual(waiting.slice(280, 283).reverse())
  }, 30_000)
}

describe('memory', () => paging(() => undefined))

for (const { kind, newPlace, skip } of usePlaces())
  describe.skipIf(skip)(kind, () => paging(() => openStore(newPlace())))

onSharedStores((shared) => {
  async function clerks(name, inputs) {
    const given = { address: shared.address, name }
    const others = inputs.map((input) => start(new URL('clerk.mjs', import.meta.url), { ...given, ...input }))
    await Promise.all(others.map(({ next }) => next()))
    for (const { child } of others) child.send('go')
    return others
  }

  it('loses no request when processes race and are killed, and takes one decision on each', async () => {
    const { approval, name, all } = desk(shared.store)
    const openers = await clerks(name, [{ opens: 1000 }, { opens: 1000 }])
    const told = await Promise.all(
      openers.map(async ({ next, child, exited }) => {
        const ids = []
        while (ids.length < 70) ids.push(await next())
        child.kill('SIGKILL')
        await exited
        return ids
      }),
    )
    const ids = await all()
    expect(ids).toEqual(expect.arrayContaining(told.flat()))
    const deciders = await clerks(name, [
      { ids, approved: true },
      { ids: ids.toReversed(), approved: false },
    ])
    const [approved, denied] = await Promise.all(deciders.map(({ next }) => next()))
    expect([...approved, ...denied].sort()).toEqual(ids.toSorted())
    expect((await all({ status: 'approved' })).sort()).toEqual(approved.sort())
    expect((await all({ status: 'denied' })).sort()).toEqual(denied.sort())
    expect(await approval.list()).toEqual([])
  }, 60_000)

  it('takes over a call that was put to the caller, who then cannot answer it anywhere', async () => {
    const { approval, name } = desk(shared.store)
    const lenient = payer({ middleware: [toolApproval({ approved: [], store: shared.store, name })] })
    const strict = payer({ middleware: [approval], replies: ['Done.'] })
    const paused = await lenient.agent.run('Pay')
    for (const { agent } of [strict, lenient]) expect((await approve(agent, paused)).finishReason).toBe('interrupted')
    await approval.decide((await approval.list())[0].id, YES)
    expect(toolTexts(await strict.agent.run(paused.messages))).toEqual(['pay done'])
  })

  it("refuses a caller's and a staff's approval that would share their records", () => {
    const { approval, name } = desk(shared.store)
    const middleware = [toolApproval({ approved: [], store: shared.store, name }), approval]
    expect(() => new ToolBridge({ middleware })).toThrow('`name`')
  })
})
