// A user's database for `customStore`: in this process, or behind a loopback server that processes share.
import { once } from 'node:events'
import { Agent, createServer, request } from 'node:http'
import { json } from 'node:stream/consumers'

export function mapDatabase() {
  /** @type {Map<string, string>} */
  const rows = new Map()
  return Object.assign(
    Object.create({ rows }),
    /** @type {import('hookline').CustomStoreOptions} */ ({
      get: (key) => rows.get(key),
      compareAndSwap(key, expected, next) {
        if (rows.get(key) !== expected) return false
        if (next === undefined) rows.delete(key)
        else rows.set(key, next)
        return true
      },
    }),
  )
}

/** Each path of its `url` is a database of its own. */
export async function startDatabase() {
  const database = mapDatabase()
  const server = createServer(async (incoming, response) => {
    const body = await json(incoming).catch(() => undefined)
    if (body === undefined) return
    const key = `${incoming.url}/${body.key}`
    const answer = body.isSwap ? database.compareAndSwap(key, body.expected, body.next) : database.get(key)
    response.end(JSON.stringify({ answer }))
  })
  server.keepAliveTimeout = 0
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const stop = () => server.close().closeAllConnections()
  return { url: `http://127.0.0.1:${server.address().port}`, stop }
}

const agent = new Agent({ keepAlive: true, maxSockets: 16 })

/** @param {string} url */
export function databaseAt(url) {
  async function send(body) {
    const [response] = await once(request(url, { method: 'POST', agent }).end(JSON.stringify(body)), 'response')
    return (await json(response)).answer
  }
  return {
    get: (key) => send({ key }),
    compareAndSwap: (key, expected, next) => send({ isSwap: true, key, expected, next }),
  }
}

/** Opens the store at a place: the name of its factory, and that one's arguments. A custom store's is a URL. */
export function storeAt(hookline, [factory, ...args]) {
  return factory === 'customStore'
    ? hookline.customStore({ ...databaseAt(args[0]), ...args[1] })
    : hookline[factory](...args)
}
