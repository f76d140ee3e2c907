// Mixed calls from several processes into one spend record, held against the loopback vendors' own bill.
//
//   node bench/soak/spend-bill.mjs [--calls 100000] [--processes 4] [--store redis|sqlite|custom]

import { parseArgs } from 'node:util'
import { compareWithBill } from '../../__test__/spend/bill.mjs'

const text = { type: 'string' }
const { values } = parseArgs({ options: { calls: text, processes: text, store: text } })
const { calls = 100_000, processes = 4, store = 'redis' } = values

const { reported, estimated, resets, counts } = await compareWithBill({
  calls: Number(calls),
  processes: Number(processes),
  store,
})
const total = (rows, field) => Object.values(rows).reduce((sum, row) => sum + row[field], 0)
const differing = Object.keys({ ...reported.bill, ...reported.record }).filter(
  (key) => JSON.stringify(reported.bill[key]) !== JSON.stringify(reported.record[key]),
)
const errors = ['tokens', 'costNanos'].map((field) => total(estimated.record, field) / total(estimated.bill, field) - 1)

console.log(counts)
for (const [title, { bill, record }] of Object.entries({ reported, estimated })) {
  for (const field of ['attempts', 'tokens', 'costNanos'])
    console.log(`${title} ${field}: billed ${total(bill, field)}, recorded ${total(record, field)}`)
}
console.log(`With usage: ${differing.length} of ${Object.keys(reported.bill).length} rows differ from the bill`)
console.log(`Without: tokens are off by ${(errors[0] * 100).toFixed(2)}%, and cost by ${(errors[1] * 100).toFixed(2)}%`)
const charged = total(resets, 'attempts')
console.log(`Of the requests whose connection was reset before any response, ${charged} were recorded`)
if (differing.length > 0 || charged > 0 || errors.some((error) => Math.abs(error) > 0.05)) process.exitCode = 1
