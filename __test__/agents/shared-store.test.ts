import { expect, it } from 'vitest'
import { onSharedStores, start } from '../approval/processes'
import { subAgent, use } from './fixtures'

onSharedStores((shared) => {
  async function launch(leaseMs, { inTool = false, longSteps = 0 } = {}) {
    const other = start(new URL('launcher.mjs', import.meta.url), {
      address: shared.address,
      leaseMs,
      inTool,
      longSteps,
    })
    const taskId = await other.next()
    const worker = subAgent('worker', ['Continued.'], { store: shared.store })
    const options = { agents: [worker], async: true }
    const on = async (verb) => (await use(options, `${verb}_background_tasks`, { taskIds: [taskId] })).tasks[0]
    return { ...other, worker, on, carryOn: () => use(options, 'continue_task', { taskId }) }
  }

  it('collects the task of another process, which then ends by itself', async () => {
    const { child, exited, on } = await launch()
    expect(await on('check')).toMatchObject({ status: 'pending' })
    const waiting = on('wait_for')
    child.send('Done there.')
    expect(await waiting).toMatchObject({ status: 'completed', response: 'Done there.' })
    expect(await exited).toEqual([0, null])
  })

  it('aborts the task of another process', async () => {
    const { exited, on } = await launch()
    expect(await on('abort')).toMatchObject({ status: 'aborting' })
    expect(await on('wait_for')).toMatchObject({ status: 'aborted' })
    expect(await exited).toEqual([0, null])
  })

  it('continues from the last saved step when the process has died', async () => {
    const { child, worker, on, carryOn } = await launch(300)
    child.kill('SIGKILL')
    expect(await on('wait_for')).toMatchObject({ status: 'expired' })
    expect(await carryOn()).toMatchObject({ status: 'completed', response: 'Continued.' })
    expect(worker.requests[0].messages.map(({ content }) => content)).toEqual(['Work', '', 'Seen'])
  })

  it('keeps the call that had ended when the process dies within a step', async () => {
    const { child, worker, on, carryOn } = await launch(300, { inTool: true })
    child.kill('SIGKILL')
    await on('wait_for')
    await carryOn()
    const contents = worker.requests[0].messages.map(({ content }) => content)
    expect(contents).toEqual(['Work', '', 'Seen', expect.stringContaining('may or may not have taken effect')])
  })

  it('puts a long history together again when the process has died', async () => {
    const { child, worker, on, carryOn } = await launch(300, { longSteps: 5 })
    child.kill('SIGKILL')
    await on('wait_for')
    await carryOn()
    const steps = [0, 1, 2, 3, 4].flatMap((at) => [`${at}`.repeat(20_000), 'Seen', 'Seen'])
    expect(worker.requests[0].messages.map(({ content }) => content)).toEqual(['Work', ...steps, '', 'Seen'])
  })

  it.skipIf(process.platform === 'win32' || shared.kind === 'SQLite')(
    'shuts out a stalled process once its task has been continued',
    async () => {
      const { child, exited, on, carryOn } = await launch(300)
      child.kill('SIGSTOP')
      await on('wait_for')
      await carryOn()
      child.kill('SIGCONT')
      child.send('Too late.')
      await exited
      expect(await on('check')).toMatchObject({ status: 'expired' })
    },
  )
})
