// A TCP proxy on loopback that counts a client's round trips.
import { once } from 'node:events'
import { connect, createServer } from 'node:net'

/**
 * Holds the server's replies until both sides have been quiet for `delayMs`. Whatever the client sends without waiting
 * for a reply is then one round trip, however many writes it takes.
 *
 * @param {number} port
 */
export async function startCountingProxy(port, delayMs = 30) {
  const sockets = new Set()
  let trips = 0
  const server = createServer((client) => {
    const upstream = connect(port, '127.0.0.1')
    const replies = []
    let timer
    const hold = () => {
      clearTimeout(timer)
      // Data that has arrived by then is read first.
      timer = setTimeout(() => setImmediate(release, timer), delayMs)
    }
    const release = (due) => {
      if (due !== timer || replies.length === 0) return
      trips++
      client.write(Buffer.concat(replies.splice(0)))
    }
    client.on('data', (data) => {
      upstream.write(data)
      hold()
    })
    upstream.on('data', (data) => {
      replies.push(data)
      hold()
    })
    for (const socket of [client, upstream]) {
      sockets.add(socket.setNoDelay())
      socket.on('error', () => {})
      socket.on('close', () => {
        client.destroy()
        upstream.destroy()
      })
    }
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  return {
    port: server.address().port,
    /** The round trips that `work` takes. */
    async count(work) {
      const before = trips
      await work()
      return trips - before
    },
    close() {
      for (const socket of sockets) socket.destroy()
      server.close()
    },
  }
}
