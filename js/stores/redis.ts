import { callNative, native } from '../native.js'
import { aName, checkOptions, checkValue, either, required, rule } from '../options.js'
import { aTimeout, Store } from './store.js'

export interface RedisStoreOptions {
  /** Every key starts with this and a colon. Default `'hookline'`. */
  prefix?: string
  /** How long to wait for the server, connecting included, before the store counts as down. Default 2,000. */
  timeoutMs?: number
  /** For `rediss://`: the PEM certificates to trust in place of the system's. */
  ca?: string | Uint8Array
  /** For a server that asks for a client certificate: its PEM chain. */
  cert?: string | Uint8Array
  /** The PEM private key of `cert`. */
  key?: string | Uint8Array
}

const WHERE = 'redisStore'
const aUrl = either(
  aName,
  rule('a URL', (value) => value instanceof URL),
)
const aPem = rule('PEM text, as a string or bytes', (value) => typeof value === 'string' || value instanceof Uint8Array)

/**
 * A store in Redis or Valkey, alone or as a cluster, which several machines can share.
 * It connects on first use, and reconnects by itself.
 *
 * @example
 * createRateLimitMiddleware({ maxRequestsPerMinute: 60, store: redisStore('redis://localhost:6379') })
 */
export function redisStore(url: string | URL, options: RedisStoreOptions = {}): Store {
  checkValue(WHERE, 'url', url, required(aUrl))
  checkOptions(WHERE, options, { prefix: aName, timeoutMs: aTimeout, ca: aPem, cert: aPem, key: aPem })
  const { prefix = 'hookline', timeoutMs = 2000 } = options
  const [ca, cert, key] = [options.ca, options.cert, options.key].map((pem) => pem && Buffer.from(pem).toString())
  return new Store(callNative(() => native.redisStore(`${url}`, prefix, JSON.stringify({ ca, cert, key }), timeoutMs)))
}
