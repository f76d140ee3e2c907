import { isRecord } from '../data.js'

const HEADERS = ['x-request-id', 'request-id', 'x-amzn-requestid']
const MAX_CAUSES = 8

/** The vendor's name for a request that failed, wherever its SDK keeps that. */
export function requestIdOf(error: unknown, depth = 0): string | undefined {
  if (!isRecord(error) || depth === MAX_CAUSES) return undefined
  const headers = error.headers ?? error.responseHeaders
  const header = (name: string): unknown =>
    headers instanceof Headers ? headers.get(name) : isRecord(headers) ? headers[name] : undefined
  const places = [error.requestID, error.requestId, isRecord(error.$metadata) && error.$metadata.requestId]
  return [...places, ...HEADERS.map(header)].find((id) => typeof id === 'string') ?? requestIdOf(error.cause, depth + 1)
}
