// The long form is bench/soak/spend-bill.mjs.
import { expect, test } from 'vitest'
import { compareWithBill } from './bill.mjs'

test("four processes' record equals the vendors' bill, and its estimates come within 5%", async () => {
  // Estimates learn from replies. In a run this short, those made before the first replies would outweigh the rest.
  const { reported, estimated, counts } = await compareWithBill({
    calls: 2400,
    processes: 4,
    store: 'sqlite',
    calm: 150,
  })
  expect(Object.values(counts)).not.toContain(0)
  expect(reported.record).toEqual(reported.bill)
  const total = (rows, field) => Object.values<number>(rows).reduce((sum, row) => sum + row[field], 0)
  expect(total(estimated.record, 'attempts')).toBe(total(estimated.bill, 'attempts'))
  for (const field of ['tokens', 'costNanos']) {
    expect(Math.abs(total(estimated.record, field) / total(estimated.bill, field) - 1)).toBeLessThan(0.05)
  }
}, 180_000)
