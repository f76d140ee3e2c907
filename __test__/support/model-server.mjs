/**
 * A scriptable model server on a free loopback port. It speaks OpenAI Chat Completions, OpenAI Responses and Anthropic
 * Messages, streamed or not, and OpenAI's embeddings, from one script. It refuses what the vendor refuses, and bills as the vendor bills.
 * The types are in model-server.d.mts.
 */

import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { billOf, meter, NOTHING, outputUpTo, sumOf } from './model-server/billing.mjs'
import * as chat from './model-server/chat.mjs'
import * as embeddings from './model-server/embeddings.mjs'
import { Memory } from './model-server/memory.mjs'
import * as messages from './model-server/messages.mjs'
import { PromptCache } from './model-server/prompt-cache.mjs'
import { promptOf } from './model-server/prompts.mjs'
import { refusalOf } from './model-server/refusal.mjs'
import { isFree, normalise } from './model-server/reply.mjs'
import * as responses from './model-server/responses.mjs'

export { vectorFor } from './model-server/embeddings.mjs'

export const DEFAULT_TEXT = 'Hello from the model.'

const PROTOCOLS = { chat, responses, messages }

function protocolOf(path) {
  if (path.endsWith('/chat/completions')) return 'chat'
  if (path.endsWith('/responses')) return 'responses'
  if (path.endsWith('/embeddings')) return 'embeddings'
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
  const write = (data) => new Promise((resolve) => response.write(data, resolve))
  const frames = events.map((event) => frame(event, protocol.named))
  if (!reply.cut) return void response.end(frames.join(''))

  // The cut comes after that many text fragments; at 0, after the event that opens the stream.
  const { after = 0, by } = reply.cut
  const texts = events.flatMap((event, index) => (protocol.isText(event) ? [index] : []))
  const sent = (texts[after - 1] ?? 0) + 1
  record.bill = billOf(reply.usage, outputUpTo(reply, after))
  await write(frames.slice(0, sent).join(''))
  if (by === 'hang') return
  if (by === 'close') return void response.end()
  if (by === 'reset') return void response.destroy()
  if (by.error) return void response.end(frame(protocol.errorEvent(by.error), protocol.named))
  await Promise.race([by, record.closed])
  if (!record.disconnected) record.bill = billOf(reply.usage)
  response.end(frames.slice(sent).join(''))
}

async function answer(response, record, reply) {
  const protocol = PROTOCOLS[record.protocol] ?? chat
  if (!isFree(reply)) record.bill = billOf(reply.usage, reply.hang ? 0 : undefined)
  if (reply.hang) return
  if (reply.reset) return void response.socket?.resetAndDestroy()
  if (reply.body !== undefined) return sendBody(response, reply.status ?? 200, reply.body, reply.headers)
  if (reply.status) {
    return sendBody(response, reply.status, protocol.errorBody(reply.status, reply.error ?? {}), reply.headers)
  }
  if (record.protocol === 'embeddings')
    return sendBody(response, 200, embeddings.body(reply, record.body), reply.headers)
  if (reply.events) return sendEvents(response, protocol, reply.events, reply, record)
  if (record.stream) return sendEvents(response, protocol, protocol.events(reply, record.body), reply, record)
  sendBody(response, 200, protocol.body(reply, record.body), reply.headers)
}

export async function startModelServer(replies = [], { record: keeps = true, ...given } = {}) {
  const defaults = { fallback: DEFAULT_TEXT, contextWindow: 1_000_000, strict: true, ...given }
  let queue = [...replies]
  let settings = defaults
  let [memory, cache] = [new Memory(), new PromptCache()]
  let serial = 0
  let waiting = []
  const requests = []

  async function serve(request, response) {
    const path = request.url.split('?')[0]
    const raw = request.method === 'POST' ? await text(request) : '{}'
    const body = JSON.parse(raw)
    const record = {
      protocol: protocolOf(path),
      path,
      url: request.url,
      headers: request.headers,
      body,
      stream: body.stream === true,
      bill: NOTHING,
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
    const number = ++serial
    response.setHeader('x-request-id', `req_${number}`).setHeader('request-id', `req_${number}`)
    let blocks
    const prompt = () => (blocks ??= promptOf[record.protocol](body, memory.conversation(body.previous_response_id)))
    const error = settings.strict ? refusalOf(record, { ...settings, memory, raw, prompt }) : undefined
    if (error) record.refused = error.message
    const next = error ? { status: 400, error } : queue.length > 0 ? queue.shift() : settings.fallback
    const scripted = await (typeof next === 'function' ? next(record) : next)
    const embeds = record.protocol === 'embeddings'
    const reply = normalise(scripted, number, (made) =>
      embeds ? embeddings.meter(body) : meter(record, prompt(), made, cache),
    )
    if (keeps && !embeds && !isFree(reply)) memory.keep(record.protocol, prompt(), reply)
    await answer(response, record, reply)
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
      settings = { ...defaults, ...options, fallback: options.fallback ?? defaults.fallback }
      memory = new Memory()
      cache = new PromptCache()
      requests.length = 0
    },
    bill: () => sumOf(requests.map(({ bill }) => bill)),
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
