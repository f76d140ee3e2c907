import { resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { ConfigurationError } from '../errors.js'
import { callNative, native } from '../native.js'
import { checkOptions, checkValue, required, rule } from '../options.js'
import { aTimeout, Store } from './store.js'

export interface SqliteStoreOptions {
  /** How long to wait for the file's lock and the disk before the store counts as down. Default 5,000. */
  timeoutMs?: number
}

const WHERE = 'sqliteStore'
const aPath = rule('a path or a file: URL', (value) =>
  value instanceof URL ? value.protocol === 'file:' : typeof value === 'string' && /^[^\0]+$/.test(value),
)

/**
 * A store in one file, which survives restarts and which the processes of a machine can share.
 * The file is opened on first use. A new one is readable by its owner only.
 *
 * @example
 * createRateLimitMiddleware({ maxRequestsPerMinute: 60, store: sqliteStore('state/hookline.db') })
 */
export function sqliteStore(path: string | URL, options: SqliteStoreOptions = {}): Store {
  checkValue(WHERE, 'path', path, required(aPath))
  checkOptions(WHERE, options, { timeoutMs: aTimeout })
  if (typeof path === 'string' && /^(:memory:$|file:)/.test(path)) {
    throw new ConfigurationError(
      `${WHERE}: \`path\` must be a plain path or a URL object. For no file, use memoryStore()`,
    )
  }
  const file = path instanceof URL ? fileURLToPath(path) : resolve(path)
  return new Store(callNative(() => native.sqliteStore(file, options.timeoutMs ?? 5000)))
}
