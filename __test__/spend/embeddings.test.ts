import { createCacheMiddleware, createSpendMiddleware } from 'hookline'
import { expect, test } from 'vitest'
import { DOORS, MODEL, server } from '../embeddings/doors.js'

test.each(Object.keys(DOORS))('embeddings through %s are recorded, with what their cache saved', async (door) => {
  const spend = createSpendMiddleware()
  const { many } = DOORS[door]([spend, createCacheMiddleware()])
  const [old, added] = ['word '.repeat(100), 'more '.repeat(100)]
  await many([old])
  await many([old, added])
  const [partly] = await spend.report({ by: 'model' })
  expect(partly).toMatchObject({ model: MODEL, calls: 2, cachedCalls: 0, attempts: 2 })
  expect(Math.abs(partly.totalTokens / server.bill().totalTokens - 1)).toBeLessThanOrEqual(
    partly.estimatedTokens ? 0.3 : 0,
  )
  expect(partly.costNanos).toBe(partly.totalTokens * 20)
  expect(partly.savedTokens).toBeGreaterThan(80)
  await many([old])
  expect(await spend.report()).toMatchObject([{ calls: 3, cachedCalls: 1, cost: partly.cost, saved: partly.saved * 2 }])
})
