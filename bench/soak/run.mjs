// The soak test: `npm run soak`, or `npm run soak -- --short` as CI runs it. It exits with 1 if a check fails.

import { soakCalls } from './calls.mjs'
import { soakEmbeddings } from './embeddings.mjs'
import { soakWorkers } from './workers.mjs'

const short = process.argv.includes('--short')
const checks = [
  ...(await soakCalls(
    short ? { total: 100_000, inFlight: 2000 } : { total: 1_000_000, inFlight: 10_000, maxGrowthMb: 20 },
  )),
  ...(await soakEmbeddings({ total: short ? 5000 : 100_000 })),
  ...(await soakWorkers(short ? 20 : 200)),
]
for (const [passed, text] of checks) console.log(`${passed ? 'ok    ' : 'FAILED'} ${text}`)
process.exitCode = checks.every(([passed]) => passed) ? 0 : 1
