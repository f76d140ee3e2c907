// Runs the suites in bench/suites, each in a process of its own: `npm run bench`, or `npm run bench -- cache tokens`.

import { execFileSync } from 'node:child_process'
import { readdirSync } from 'node:fs'
import { cpus } from 'node:os'
import { fileURLToPath } from 'node:url'

const folder = new URL('suites/', import.meta.url)
const all = readdirSync(folder).flatMap((file) => file.match(/^(.*)\.mjs$/)?.[1] ?? [])
const chosen = process.argv.length > 2 ? process.argv.slice(2) : all
const unknown = chosen.find((suite) => !all.includes(suite))
if (unknown) throw new Error(`There is no suite "${unknown}". The suites are ${all.join(', ')}`)

console.log(`Node ${process.versions.node}, ${cpus().length} cores of ${cpus()[0].model}, ${process.platform}`)
for (const suite of chosen) {
  console.log(`\n### ${suite}\n\n| Work | hookline | Against | Theirs | Ratio | Target |\n|---|---|---|---|---|---|`)
  execFileSync(process.execPath, ['--expose-gc', fileURLToPath(new URL(`${suite}.mjs`, folder))], {
    stdio: 'inherit',
    env: { ...process.env, OPENAI_AGENTS_DISABLE_TRACING: '1' },
  })
}
