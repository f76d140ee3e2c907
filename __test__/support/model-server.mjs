/**
 * A scriptable model server on a free loopback port. It speaks OpenAI Chat Completions, OpenAI Responses and Anthropic
 * Messages, streamed or not, from one script. The types are in model-server.d.mts.
 */

import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import * as chat from './model-server/chat.mjs'
import * as messages from './model-server/messages.mjs'
import { normalise } from './model-server/reply.mjs'
import * as responses from './model-server/responses.mjs'

export const DEFAULT_TEXT = 'Hello from the model.'

const PROTOCOLS = { chat, responses, messages }

function protocolOf(path) {
  if (path.endsWith('/chat/completions')) return 'chat'
  if (path.endsWith('/responses')) return 'responses'
  return path.endsWith('/messages') ? 'messages' : 'other'
}

function sendBody(response, status, body, headers) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers })
  response.end(typeof body === 'string' ? body : JSON.stringify(body))
}

function frame(event, named) {
  if (typeof event === 'string') return `data: ${event}\n\n`
  return `${named ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`
}

async function sendEvents(response, protocol, events, reply, record) {
  response.writeHead(200, { 'content-type': 'text/event-stream', ...reply.headers })
  const write = (text) => new Promise((resolve) => response.write(text, resolve))
  const frames = events.map((event) => frame(event, protocol.named))
  if (!reply.cut) return void response.end(frames.join(''))

  // The cut comes after that many text fragments; at 0, after the event that opens the stream.
  const { after = 0, by } = reply.cut
  const texts = events.flatMap((event, index) => (protocol.isText(event) ? [index] : []))
  const sent = (texts[after - 1] ?? 0) + 1
  await write(frames.slice(0, sent).join(''))
  if (by === 'hang') return
  if (by === 'close') return void response.end()
  if (by === 'reset') return void response.destroy()
  if (by.error) return void response.end(frame(protocol.errorEvent(by.error), protocol.named))
  await Promise.race([by, record.closed])
  response.end(frames.slice(sent).join(''))
}

async function answer(response, record, scripted, serial) {
  const protocol = PROTOCOLS[record.protocol] ?? chat
  const reply = normalise(await (typeof scripted === 'function' ? scripted(record) : scripted), serial)
  if (reply.hang) return
  if (reply.reset) return void response.socket?.resetAndDestroy()
  if (reply.body !== undefined) return sendBody(response, reply.status ?? 200, reply.body, reply.headers)
  if (reply.status) {
    return sendBody(response, reply.status, protocol.errorBody(reply.status, reply.error ?? {}), reply.headers)
  }
  if (reply.events) return sendEvents(response, protocol, reply.events, reply, record)
  if (record.stream) return sendEvents(response, protocol, protocol.events(reply, record.body), reply, record)
  sendBody(response, 200, protocol.body(reply, record.body), reply.headers)
}

export async function startModelServer(replies = [], { fallback = DEFAULT_TEXT, record: keeps = true } = {}) {
  let queue = [...replies]
  let otherwise = fallback
  let serial = 0
  let waiting = []
  const requests = []

  async function serve(request, response) {
    const path = request.url.split('?')[0]
    const body = request.method === 'POST' ? await json(request) : {}
    const record = {
      protocol: protocolOf(path),
      path,
      url: request.url,
      headers: request.headers,
      body,
      stream: body.stream === true,
      disconnected: false,
      closed: new Promise((resolve) => {
        response.once('close', () => {
          record.disconnected = !response.writableEnded
          resolve()
        })
      }),
    }
    if (keeps) requests.push(record)
    waiting = waiting.filter((check) => !check())
    response.setHeader('x-request-id', `req_${++serial}`).setHeader('request-id', `req_${serial}`)
    const message = PROTOCOLS[record.protocol]?.refusal(body)
    if (message) record.refused = message
    const scripted = message ? { status: 400, error: { message } } : queue.length > 0 ? queue.shift() : otherwise
    await answer(response, record, scripted, serial)
  }

  const server = createServer((request, response) => {
    serve(request, response).catch((error) => {
      if (response.headersSent) response.destroy()
      else sendBody(response, 418, { error: { message: `The model server failed: ${error.stack}` } })
    })
  })
  server.keepAliveTimeout = 0
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 2048 }), 'listening')
  const { port } = server.address()
  const url = `http://127.0.0.1:${port}`

  return {
    port,
    url,
    openaiURL: `${url}/v1`,
    env: { OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: 'test', ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: 'test' },
    requests,
    script(next = [], options = {}) {
      queue = [...next]
      otherwise = options.fallback ?? fallback
      requests.length = 0
    },
    received: (count = 1) =>
      new Promise((resolve) => {
        const check = () => {
          if (requests.length >= count) resolve(requests[count - 1])
          return requests.length >= count
        }
        if (!check()) waiting.push(check)
      }),
    async close() {
      const closed = once(server.close(), 'close')
      server.closeAllConnections()
      await closed
    },
  }
}
