import { createLoggingMiddleware, createRetryMiddleware } from 'hookline'
import { expect, test } from 'vitest'
import { ask, failureOf, model, through } from '../support/calls.js'
import { seeded } from '../support/random.mjs'

type Random = ReturnType<typeof seeded>

const STOP = new Error('The delay is known')
const silent = createLoggingMiddleware({ logger: { debug() {}, info() {}, warn() {}, error() {} } })

/** The delay before the first retry, or nothing if the call failed with the very thing that was thrown. */
async function verdictOn(thrown: unknown): Promise<number | undefined> {
  let delayMs: number | undefined
  const onRetry = (_: Error, info: { delayMs: number }) => {
    delayMs = info.delayMs
    throw STOP
  }
  const provider = model(() => Promise.reject(thrown))
  const call = through([silent, createRetryMiddleware({ baseDelayMs: 0, onRetry })], provider).complete(ask())
  const [failure] = await call.then(
    () => [],
    (error) => [error],
  )
  expect(Object.is(failure, delayMs === undefined ? thrown : STOP)).toBe(true)
  return delayMs
}

test('a hint is the same wait in each spelling, and fails at once above the cap', async () => {
  const { below, pick } = seeded(1)
  for (let round = 0; round < 500; round++) {
    // Eighths of a second are exact in binary.
    const ms = below(960) * 125
    const [name, value] = pick([
      ['retry-after-ms', `${ms}`],
      ['Retry-After-Ms', ms],
      ['retry-after', ` ${ms / 1000} `],
      ['RETRY-AFTER', [`${ms / 1000}`]],
    ])
    const hint = pick([
      { headers: { [name]: value } },
      { responseHeaders: new Headers({ [name]: String(value) }) },
      { responseMetadata: { retryAfterMs: ms } },
      { error: { details: [{ retryDelay: pick([`${ms}ms`, `${ms / 1000}s`]) }] } },
      { message: JSON.stringify(JSON.stringify({ retryDelay: `${ms / 1000}s` })) },
      { message: `Please try again in ${Math.floor(ms / 60_000)}m${(ms % 60_000) / 1000}s.` },
    ])
    const error = Object.assign(new Error('Slow down'), { status: 429 }, hint)
    const thrown = pick([error, new Error('Wrapped', { cause: error }), new AggregateError([error])])
    expect(await verdictOn(thrown), JSON.stringify(hint)).toBe(ms > 60_000 ? undefined : ms)
  }
})

test('no text in a hint gives a wait outside the cap', async () => {
  const { below, pick } = seeded(2)
  const bits = ['-', '.', 'e', '0', '7', '9'.repeat(400), 's', 'm', 'h', ' ', 'inf', '\ud83d', '\0', '٣']
  bits.push('Thu, 01 Jan ', '9999', '1970', ' 00:00:00 GMT', 'retryDelay":"', 'Please retry in ')
  for (let round = 0; round < 1000; round++) {
    const junk = () => Array.from({ length: below(6) }, () => pick(bits)).join('')
    const headers = { 'retry-after': junk(), 'retry-after-ms': junk() }
    const delayMs = (await verdictOn(Object.assign(new Error(junk()), { status: 503, headers, error: junk() }))) ?? 0
    expect(Number.isInteger(delayMs) && delayMs >= 0 && delayMs <= 60_000).toBe(true)
  }
})

const refuse = (): never => {
  throw new Error('No reading')
}
const cycle: Record<string, unknown> = {}
Object.assign(cycle, { error: cycle, cause: cycle, errors: [cycle] })
const revoked = Proxy.revocable({}, {})
revoked.revoke()
const endless = (): object => Object.defineProperty({}, 'cause', { get: endless, enumerable: true })

const AWKWARD = [
  ...[null, undefined, 0, Number.NaN, 70_000, 1n, true, '', '\ud83d', Symbol('s'), refuse, [], Object.create(null)],
  cycle,
  revoked.proxy,
  endless(),
  new Proxy({}, { get: refuse, ownKeys: refuse }),
  { toJSON: refuse, toString: refuse, get: refuse },
  'x'.repeat(20_000_000),
  Buffer.alloc(20_000_000),
  new Array(2 ** 32 - 1),
  // Small in memory, and 2^60 values written out.
  Array.from({ length: 60 }).reduce((below) => ({ a: below, b: below }), {}),
  Array.from({ length: 50_000 }).reduce((below) => [below], []),
]

const FIELDS = ['name', 'message', 'code', 'type', 'headers', 'response', 'responseBody', 'responseMetadata']
FIELDS.push('error', 'data', 'detail', 'cause', 'errors', 'lastError', 'retryable', 'constructor')

function awkwardError({ pick, chance }: Random, status: number): object {
  const error = pick([() => new Error('Failed'), () => ({})])()
  for (const key of FIELDS) {
    if (chance(0.4)) Object.defineProperty(error, key, chance(0.2) ? { get: refuse } : { value: pick(AWKWARD) })
  }
  return Object.assign(error, { status })
}

test('the status decides, whatever else an error holds', async () => {
  for (let seed = 0; seed < 100; seed++) {
    expect(await verdictOn(awkwardError(seeded(seed), 503)), `seed ${seed}`).toBe(0)
    expect(await verdictOn(awkwardError(seeded(seed), 401)), `seed ${seed}`).toBeUndefined()
  }
})

test('anything can be thrown, and reaches the caller', async () => {
  for (const thrown of AWKWARD) expect(await verdictOn(thrown)).toBeUndefined()
})

test('an empty account is found in a body that is circular or huge', async () => {
  for (const extra of [cycle, 'x'.repeat(5_000_000), 1n]) {
    const error = Object.assign(new Error('Failed'), { status: 429, error: { extra, reason: 'insufficient_quota' } })
    const provider = model(() => Promise.reject(error))
    await failureOf(through([createRetryMiddleware({ baseDelayMs: 0 })], provider).complete(ask()))
    expect(provider.calls).toHaveLength(1)
  }
})

test.each([
  ['Rate limit hit', 0],
  ['HTTP 503', 0],
  ['The request timed out', 0],
  ['Order 15034 is unknown', undefined],
])('with nothing else to go by, the message "%s" decides', async (message, delayMs) => {
  expect(await verdictOn(new Error(message))).toBe(delayMs)
  expect(await verdictOn(message)).toBe(delayMs)
})
