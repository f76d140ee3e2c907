import { isRecord } from '../data.js'
import { BudgetExceededError, CircuitOpenError, RateLimitError } from '../errors.js'
import type { LimitStatus, Standing } from './limits.js'

const UNITS = ['requests', 'tokens', 'cost'] as const
const MAX_CAUSES = 8

type Headers = Record<string, string>
type Refusal = RateLimitError | BudgetExceededError | CircuitOpenError

/**
 * The HTTP headers that tell a client of its limits: for a status, or for a refusal and your own 429. Anything else
 * gives none.
 *
 * @example
 * response.writeHead(429, rateLimitHeaders(error))
 * response.writeHead(200, rateLimitHeaders(await limiter.status(tenant)))
 */
export function rateLimitHeaders(statusOrError: unknown): Record<string, string> {
  if (!isRecord(statusOrError)) return {}
  if (!(statusOrError instanceof Error)) return ofStatus(statusOrError, Date.now())
  const refusal = refusalIn(statusOrError)
  if (refusal === undefined) return {}
  const { unit, limit, remaining = 0, retryAfterMs } = refusal as Partial<BudgetExceededError>
  const known = unit !== undefined && limit !== undefined
  const standings = known ? { [unit]: { limit, remaining, resetAt: retryAfterMs } } : {}
  return { ...ofStatus(standings, 0), ...retryAfter(retryAfterMs) }
}

/** Frameworks wrap what a model throws. */
function refusalIn(thrown: unknown): Refusal | undefined {
  let error = thrown
  for (let depth = 0; depth <= MAX_CAUSES && isRecord(error); depth++) {
    if ([RateLimitError, BudgetExceededError, CircuitOpenError].some((kind) => error instanceof kind)) {
      return error as unknown as Refusal
    }
    error = error.lastError ?? error.cause
  }
  return undefined
}

function ofStatus(status: LimitStatus, now: number): Headers {
  const limited = UNITS.filter((unit) => Number.isFinite(status[unit]?.limit))
  const standings = limited.map((unit) => status[unit] as Standing)
  const headers: Headers = {}
  const add = (name: (field: string) => string, { limit, remaining, resetAt }: Standing, suffix: string): void => {
    headers[name('limit')] = decimal(limit)
    headers[name('remaining')] = decimal(remaining)
    if (resetAt !== undefined) headers[name('reset')] = `${seconds(resetAt - now)}${suffix}`
  }
  for (const unit of limited) add((field) => `x-ratelimit-${field}-${unit}`, status[unit] as Standing, 's')

  // These have no unit, and clients read them as whole numbers.
  const counts = limited.filter((unit) => unit !== 'cost').map((unit) => status[unit] as Standing)
  const [tightest] = counts.sort((a, b) => a.remaining * b.limit - b.remaining * a.limit)
  if (tightest) add((field) => `ratelimit-${field}`, tightest, '')

  const waits = standings.filter(({ remaining }) => remaining <= 0).map(({ resetAt = Infinity }) => resetAt - now)
  return { ...headers, ...retryAfter(Math.max(...waits)) }
}

function retryAfter(waitMs: number | undefined): Headers {
  if (waitMs === undefined || !Number.isFinite(waitMs)) return {}
  return { 'retry-after': String(seconds(waitMs)), 'retry-after-ms': String(Math.max(0, Math.ceil(waitMs))) }
}

const seconds = (ms: number): number => Math.max(0, Math.ceil(ms / 1000))

/** Without an exponent. */
const decimal = (amount: number): string =>
  Math.abs(amount) < 1e-6 && amount !== 0 ? amount.toFixed(9) : String(amount)
