/** Reads the fields of an error and its causes that the engine's classifier goes by. */

import { isRecord } from '../data.js'
import { messageOf } from '../errors.js'

const MAX_CAUSES = 8
const MAX_TEXT = 16_384

type Fields = Record<string, unknown>

const record = (value: unknown): Fields => (isRecord(value) ? value : {})

function text(value: unknown): string {
  return typeof value === 'string' || typeof value === 'number' ? String(value).slice(0, MAX_TEXT).toWellFormed() : ''
}

/** Headers come as `Headers` or as a plain object, whose names may have any case. */
function header(headers: Fields, name: string): string {
  if (typeof headers.get === 'function') return text(headers.get(name))
  return text([Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1]].flat()[0])
}

function describeOne(thrown: unknown): object {
  const error = record(thrown)
  const response = record(error.response)
  const metadata = record(error.responseMetadata)
  const headers = record(error.headers ?? error.responseHeaders ?? response.headers ?? metadata.headers)
  const body = error.error ?? error.responseBody ?? error.data ?? response.data ?? error.detail ?? error.errorDetails
  const inner = record(record(body).error ?? body)
  const isStatus = (value: unknown): boolean => Number.isInteger(value) && Number(value) >= 100 && Number(value) < 600
  const codes = [error.code, error.type, error.status, inner.code, inner.type, inner.status]
  // OpenAI's errors are all named "Error".
  const name = error.name === 'Error' ? record(thrown).constructor?.name : error.name
  return {
    name: text(name),
    message: text(messageOf(thrown)),
    status: [error.status, error.statusCode, response.status, inner.code].find(isStatus),
    codes: codes.filter((code) => typeof code === 'string').map(text),
    body: body === undefined ? '' : text(typeof body === 'string' ? body : messageOf({ body })),
    shouldRetry: header(headers, 'x-should-retry'),
    retryAfter: header(headers, 'retry-after'),
    retryAfterMs: header(headers, 'retry-after-ms') || text(error.retryAfterMs ?? metadata.retryAfterMs),
    retryable: [error.isRetryable, error.retryable].find((verdict) => typeof verdict === 'boolean'),
  }
}

/** The chain of causes as JSON, outermost first. */
export function describeError(thrown: unknown): string {
  const chain = [thrown]
  while (chain.length < MAX_CAUSES) {
    const { cause, lastError, errors } = record(chain.at(-1))
    const next: unknown = cause ?? lastError ?? (Array.isArray(errors) ? errors.at(-1) : undefined)
    if (next === undefined || chain.includes(next)) break
    chain.push(next)
  }
  return JSON.stringify(chain.map(describeOne))
}
