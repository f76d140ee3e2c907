// Release 0.1.0 wrote these files. They are never rewritten.
import { copyFileSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { sqliteStore } from 'hookline'
import { expect, it, onTestFinished } from 'vitest'
import { toolTexts } from '../approval/fixtures'
import { tempFolder } from '../filesystem/workspace.js'
import { subAgent, use } from './fixtures'

it('collects and continues the tasks that format 1 holds', async () => {
  const ids = JSON.parse(readFileSync(new URL('stored/tasks-format-1.json', import.meta.url), 'utf8'))
  const path = join(tempFolder(), 'tasks.db')
  copyFileSync(new URL('stored/tasks-format-1.db', import.meta.url), path)
  const worker = subAgent('worker', ['One.', 'Two.', 'Three.'], { store: sqliteStore(path) })
  onTestFinished(() => worker.store.close())
  const call = (name, args) => use({ agents: [worker], async: true }, name, args, { principal: 'ann' })

  expect((await call('check_background_tasks', { taskIds: Object.values(ids) })).tasks).toMatchObject([
    { status: 'completed', response: 'Finished.', artifacts: [{ content: 'Notes' }] },
    { status: 'failed', error: expect.stringContaining('Down') },
    { status: 'failed', error: expect.stringContaining('needs approval') },
  ])
  for (const taskId of Object.values(ids)) await call('continue_task', { taskId, instructions: 'Go on.' })
  expect(worker.requests.map(toolTexts)).toEqual([
    ['Seen é😀'],
    ['Seen é😀'],
    ['Seen é😀', expect.stringContaining('was not run')],
  ])
})
