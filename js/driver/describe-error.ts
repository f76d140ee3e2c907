/**
 * Reads the fields of an error and its causes that the engine's classifier goes by. Anything can be thrown, so no read
 * may throw, and none may take longer for a larger value.
 */

const MAX_CAUSES = 8
const MAX_TEXT = 16_384
/** One long string in a body leaves room for the fields after it. */
const MAX_FIELD = 2_048
const MAX_BODY_DEPTH = 8

function attempt<T>(read: () => T): T | undefined {
  try {
    return read()
  } catch {
    return undefined
  }
}

const field = (source: unknown, key: string | number): unknown =>
  source == null ? undefined : attempt(() => (source as Record<string | number, unknown>)[key])

/** Of a long text, the start and the end: Google's details come after its message. */
function text(value: unknown, limit = MAX_TEXT): string {
  if (typeof value !== 'string') return typeof value === 'number' ? String(value) : ''
  return (value.length > limit ? `${value.slice(0, limit / 2)}…${value.slice(-limit / 2)}` : value).toWellFormed()
}

/** A body as JSON, less whatever is too long, too deep or already written. */
function excerpt(body: unknown): string {
  if (typeof body !== 'object' || body === null) return text(body)
  const seen = new Set<object>()
  let room = MAX_TEXT
  const prune = (value: unknown, depth: number): unknown => {
    room -= 4
    if (typeof value === 'string') {
      room -= Math.min(value.length, MAX_FIELD)
      return text(value, MAX_FIELD)
    }
    if (typeof value !== 'object' || value === null)
      return typeof value === 'number' || value === !!value ? value : null
    if (depth > MAX_BODY_DEPTH || seen.has(value) || ArrayBuffer.isView(value)) return null
    seen.add(value)
    const entries: [string, unknown][] = []
    const isList = Array.isArray(value)
    for (const key of isList ? Array.prototype.keys.call(value) : Object.keys(value)) {
      if (room <= 0) break
      entries.push([prune(String(key), depth) as string, prune(field(value, key), depth + 1)])
    }
    return isList ? entries.map(([, item]) => item) : Object.fromEntries(entries)
  }
  return text(attempt(() => JSON.stringify(prune(body, 0))))
}

/** Headers come as `Headers` or as a plain object, whose names may have any case. */
function header(headers: unknown, name: string): string {
  if (typeof headers !== 'object' || headers === null || ArrayBuffer.isView(headers)) return ''
  const value = attempt(() => {
    if (typeof field(headers, 'get') === 'function') return (headers as Headers).get(name)
    const found = field(headers, Object.keys(headers).find((key) => key.toLowerCase() === name) ?? name)
    return Array.isArray(found) ? found[0] : found
  })
  return text(value)
}

/** Azure writes a status as text. */
const asStatus = (value: unknown): number[] => (/^[1-5]\d\d$/.test(text(value)) ? [Number(value)] : [])

// The names with a dollar are the AWS SDK's.
const responseOf = (error: unknown): unknown => field(error, 'response') ?? field(error, '$response')
const metadataOf = (error: unknown): unknown => field(error, 'responseMetadata') ?? field(error, '$metadata')

export const headersOf = (error: unknown): unknown =>
  field(error, 'headers') ??
  field(error, 'responseHeaders') ??
  field(responseOf(error), 'headers') ??
  field(metadataOf(error), 'headers')

function describeOne(error: unknown): object {
  const of = (key: string): unknown => field(error, key)
  const [response, metadata, headers] = [responseOf(error), metadataOf(error), headersOf(error)]
  const body =
    of('error') ??
    of('responseBody') ??
    of('data') ??
    field(response, 'data') ??
    of('detail') ??
    of('errorDetails') ??
    of('body')
  // Google may send its error as the one item of a list.
  const inner = field(body, 'error') ?? field(field(body, 0), 'error') ?? body
  const codes = [error, inner].flatMap((source) => ['code', 'type', 'status'].map((key) => field(source, key)))
  // OpenAI's errors are all named "Error".
  const name = text(of('name') === 'Error' ? field(of('constructor'), 'name') : of('name'))
  const statuses = [
    of('status'),
    of('statusCode'),
    of('status_code'),
    field(response, 'status'),
    field(metadata, 'httpStatusCode'),
    field(inner, 'code'),
  ].flatMap(asStatus)
  return {
    name,
    message: text(of('message')) || name || excerpt(error),
    // A failure inside a reply has status 200, and its own status in the body.
    status: statuses.find((status) => status >= 400) ?? statuses[0],
    codes: codes.filter((code) => typeof code === 'string').map((code) => text(code, MAX_FIELD)),
    body: excerpt(body),
    shouldRetry: header(headers, 'x-should-retry'),
    retryAfter: header(headers, 'retry-after'),
    retryAfterMs: header(headers, 'retry-after-ms') || text(of('retryAfterMs') ?? field(metadata, 'retryAfterMs')),
    retryable: [of('isRetryable'), of('retryable')].find((verdict) => typeof verdict === 'boolean'),
  }
}

/** An error and its causes, outermost first. */
export function causesOf(thrown: unknown): unknown[] {
  const chain = [thrown]
  while (chain.length < MAX_CAUSES) {
    const last = chain.at(-1)
    const errors = field(last, 'errors')
    const next =
      field(last, 'cause') ??
      field(last, 'lastError') ??
      attempt(() => (Array.isArray(errors) ? errors.at(-1) : undefined))
    if (next == null || chain.includes(next)) break
    chain.push(next)
  }
  return chain
}

export const describeError = (thrown: unknown): string => JSON.stringify(causesOf(thrown).map(describeOne))
