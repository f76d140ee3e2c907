/** One suite for every adapter: the real framework and its provider package, against a loopback server. */

import { readFileSync } from 'node:fs'
import { adapterConformance } from 'hookline/testing'
import { afterAll, describe, expect, it } from 'vitest'
import { startModelServer } from '../support/model-server.mjs'
import { benchFor, type Cases } from './cases.js'
import { CAPABILITIES, type Capability, type Driver, loadDrivers } from './driver.js'
import { MODEL_CASES } from './model-cases.js'
import { POLICY_CASES } from './policy-cases.js'
import { underTest } from './public-suite.js'
import { TOOL_CASES } from './tool-cases.js'
import { VENDOR_CASES } from './vendor-cases.js'

const CASES: Cases = { ...MODEL_CASES, ...POLICY_CASES, ...TOOL_CASES }
const ALL = Object.keys(CAPABILITIES) as Capability[]

const drivers = await loadDrivers()
const server = await startModelServer()
afterAll(() => server.close())

Object.assign(globalThis, { AI_SDK_LOG_WARNINGS: false })

const publicCases = (driver: Driver) => adapterConformance(underTest(server, driver))

const runs = (driver: Driver, capability: Capability): boolean =>
  !driver.lacks?.includes(capability) &&
  (Object.keys(CASES[capability] ?? {}).length > 0 || publicCases(driver).some(({ topic }) => topic === capability))

for (const driver of drivers) {
  describe(`${driver.adapter} on ${driver.protocol}`, () => {
    for (const { name, run } of publicCases(driver)) it(`public suite: ${name}`, run)
    for (const capability of ALL.filter((each) => runs(driver, each))) {
      for (const [name, check] of Object.entries(CASES[capability] ?? {})) {
        if (capability !== 'streaming') it(`${capability}: ${name}`, () => check(benchFor(server, driver, false)))
        it(`${capability}, streamed: ${name}`, () => check(benchFor(server, driver, true)))
      }
    }
    for (const [name, check] of Object.entries(VENDOR_CASES[driver.protocol])) {
      it(`vendors: ${name}`, () => check(benchFor(server, driver, false)))
      it(`vendors, streamed: ${name}`, () => check(benchFor(server, driver, true)))
    }
  })
}

it('the support table says what this suite runs', () => {
  const page = readFileSync(new URL('../../docs/integrations/README.md', import.meta.url), 'utf8')
  const table =
    page
      .slice(page.indexOf('## Support'))
      .split(/\r?\n\r?\n/)
      .find((block) => block.startsWith('|')) ?? ''
  const [head = [], , ...rows] = table.split(/\r?\n/).map((line) =>
    line
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim()),
  )
  expect(rows.map(([label]) => label)).toEqual(Object.values(CAPABILITIES))
  expect(head.slice(1).sort()).toEqual([...new Set(drivers.map(({ adapter }) => adapter))].sort())
  for (const driver of drivers) {
    const column = rows.map((row) => row[head.indexOf(driver.adapter)])
    expect({ [driver.adapter]: column }).toEqual({
      [driver.adapter]: ALL.map((each) => (runs(driver, each) ? 'yes' : 'no')),
    })
  }
})
