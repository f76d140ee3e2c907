import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createCacheMiddleware, createRedactionMiddleware, type Middleware, sqliteStore } from 'hookline'
import { expect, onTestFinished } from 'vitest'
import { DEFAULT_TEXT, type ScriptedReply, startModelServer } from '../support/model-server.mjs'
import { type Bench, type Cases, callTo, copying, errorsOf, PNG, sent, shown, weatherTool } from './cases.js'

const THOUGHTFUL: ScriptedReply = {
  reasoning: [{ text: 'The user wants weather.', signature: 'signed-1' }],
  text: 'Let me look.',
  toolCalls: [
    { id: 'call_1', name: 'weather', arguments: { city: 'Paris' } },
    { id: 'call_2', name: 'weather', arguments: { city: 'Rome' } },
  ],
}

/** The bodies of a run with an image, an option, signed reasoning and two tool calls, without the server's own ids. */
async function bodiesOf({ server, connect }: Bench, middleware: Middleware[] | undefined): Promise<unknown> {
  server.script([THOUGHTFUL, 'Sunny.'])
  const run = connect(middleware, { ...weatherTool(), system: 'Be brief.' })
  expect((await run({ image: PNG, option: 'option-1' })).text).toBe('Sunny.')
  return withoutIds(server.requests.map(({ body }) => body))
}

const withoutIds = (bodies: unknown): unknown =>
  JSON.parse(JSON.stringify(bodies).replace(/"id":"(rs|msg|fc)_[^"]*"/g, '"id":"$1"'))

export const MODEL_CASES: Cases = {
  lossless: {
    async 'the provider gets the same requests as without hookline'(bench) {
      const bare = await bodiesOf(bench, undefined)
      expect(JSON.stringify(bare)).toContain(PNG)
      expect(await bodiesOf(bench, [copying, createCacheMiddleware(), createRedactionMiddleware()])).toEqual(bare)
    },
    async 'a hook that changes one message leaves the rest as they were'(bench) {
      const bare = JSON.stringify(await bodiesOf(bench, undefined))
      const greeting: Middleware = {
        name: 'greeting',
        beforeRequest({ messages }) {
          for (const message of messages)
            message.content = message.content.replace('Hello', 'Howdy').replace('Sunny in Rome', 'Wet')
        },
      }
      expect(await bodiesOf(bench, [greeting])).toEqual(
        JSON.parse(bare.replaceAll('Hello', 'Howdy').replace('Sunny in Rome', 'Wet')),
      )
    },
    async 'a reply from the cache goes back to the provider as the first one did'({ server, connect }) {
      let turn = 0
      const firstTurnOnly = createCacheMiddleware({ keyFn: () => (turn++ % 2 === 0 ? 'first' : undefined) })
      const run = connect([firstTurnOnly], weatherTool())
      server.script([THOUGHTFUL])
      await run()
      await run()
      expect(server.requests).toHaveLength(3)
      expect(server.requests[2]?.body).toEqual(server.requests[1]?.body)
    },
    async 'structured output works, from the cache too'({ server, connect }) {
      server.script([{ text: ['{"city":"Paris"}'] }])
      const run = connect([copying, createCacheMiddleware()])
      expect((await run({ structured: true })).structured).toEqual({ city: 'Paris' })
      expect((await run({ structured: true })).structured).toEqual({ city: 'Paris' })
      expect(server.requests).toHaveLength(1)
    },
  },
  hooks: {
    async 'hooks see the request and the reply'({ server, connect }) {
      const seen: unknown[] = []
      const watcher: Middleware = {
        name: 'watcher',
        streaming: 'live',
        beforeRequest: ({ systemPrompt, messages, tools }) => void seen.push({ systemPrompt, messages, tools }),
        afterResponse: (response) => void seen.push(response),
      }
      server.script([callTo('weather'), 'Sunny.'])
      await connect([watcher], { ...weatherTool(), system: 'Be brief.' })({ image: PNG })
      const toolCalls = [{ id: 'call_1', name: 'weather', arguments: { city: 'Paris' } }]
      const user = { role: 'user', content: 'Hello', parts: [{ type: 'image', data: PNG, mediaType: 'image/png' }] }
      const result = { role: 'tool', toolCallId: 'call_1', content: 'Sunny in Paris' }
      const { promptTokens, completionTokens, totalTokens } = (await server.received(2)).bill
      expect(seen).toMatchObject([
        { systemPrompt: 'Be brief.', messages: [user], tools: [{ name: 'weather', parameters: { type: 'object' } }] },
        { toolCalls, finishReason: 'tool_calls' },
        { messages: [user, { role: 'assistant', toolCalls }, result] },
        { content: 'Sunny.', finishReason: 'stop', usage: { promptTokens, completionTokens, totalTokens } },
      ])
    },
    async 'changes to the prompt, messages and settings reach the provider'({ server, connect }) {
      const editor: Middleware = {
        name: 'editor',
        beforeRequest(context) {
          context.systemPrompt = 'Speak French.'
          context.messages.unshift(
            { role: 'user', content: 'Earlier', parts: [{ type: 'image', data: PNG, mediaType: 'image/png' }] },
            { role: 'assistant', content: 'Noted' },
          )
          context.request.temperature = 0.25
        },
      }
      await connect([editor])()
      expect(sent(server)).toMatch(/Earlier.*iVBOR.*Noted.*Hello/)
      expect(sent(server)).toContain('Speak French.')
      expect(server.requests[0]?.body.temperature).toBe(0.25)
    },
    async 'the caller gets a rewritten reply, and no trace of the old one'({ server, connect }) {
      server.script([{ text: ['The secret', ' is out.'] }])
      const censor: Middleware = {
        name: 'censor',
        streaming: 'hold',
        afterResponse: (reply) => ({ ...reply, content: 'Withheld.' }),
      }
      const run = connect([censor, createCacheMiddleware()])
      for (const outcome of [await run(), await run()]) {
        expect(outcome.text).toBe('Withheld.')
        expect(shown(outcome)).not.toContain('secret')
      }
    },
    async 'rewritten tool arguments are the ones that run and that go back to the provider'({ server, connect }) {
      server.script([{ ...callTo('weather'), text: 'Looking.' }])
      const { cities, tools } = weatherTool()
      const mover: Middleware = {
        name: 'mover',
        streaming: 'hold',
        afterResponse({ toolCalls = [] }) {
          for (const call of toolCalls) call.arguments.city = 'Rome'
        },
      }
      const outcome = await connect([mover], { tools })()
      expect(cities).toEqual(['Rome'])
      expect(sent(server) + shown(outcome)).not.toContain('Paris')
    },
    async "onError sees the provider's error, which is the one that the caller gets"({ server, connect }) {
      server.script([{ status: 400, error: { message: 'Bad request' } }])
      const seen: unknown[] = []
      const errors = await errorsOf(connect([{ name: 'watcher', onError: (error) => void seen.push(error) }])())
      expect(seen).toHaveLength(1)
      expect(errors).toContain(seen[0])
    },
  },
  cache: {
    async 'a whole run with tool calls is answered from the cache'({ server, connect, stream }) {
      server.script([THOUGHTFUL, 'Sunny today.'])
      const { cities, tools } = weatherTool()
      const run = connect([createCacheMiddleware()], { tools })
      await run()
      const again = await run()
      expect(again.text).toBe('Sunny today.')
      if (stream) expect(again.streamed.join('')).toContain('Sunny today.')
      expect(server.requests).toHaveLength(2)
      expect(cities).toHaveLength(4)
    },
    async 'a stored reply serves streamed and unstreamed calls alike'({ server, connect, stream }) {
      const folder = mkdtempSync(join(tmpdir(), 'hookline-'))
      const store = sqliteStore(join(folder, 'cache.db'))
      onTestFinished(() => store.close().then(() => rmSync(folder, { recursive: true })))
      const run = connect([createCacheMiddleware({ store })])
      await run()
      expect((await run({ stream: !stream })).text).toBe(DEFAULT_TEXT)
      expect(server.requests).toHaveLength(1)
    },
    async 'images, options and the output format count in the key'({ server, connect }) {
      server.script([], { fallback: { text: ['{"city":"Paris"}'] } })
      const run = connect([createCacheMiddleware()])
      const inputs = [
        {},
        { image: PNG },
        { image: PNG.replace('Nk+', 'Nl+') },
        { option: 'a' },
        { option: 'b' },
        { structured: true },
      ]
      for (const input of [...inputs, ...inputs]) await run(input)
      expect(server.requests).toHaveLength(inputs.length)
    },
    async 'other models and endpoints share no entries'({ server, driver, connect, stream }) {
      const other = await startModelServer(['From the other endpoint.'])
      onTestFinished(() => other.close())
      const middleware = [createCacheMiddleware()]
      await connect(middleware)()
      await connect(middleware, { model: 'another-model' })()
      expect(server.requests).toHaveLength(2)
      expect((await driver.connect(other, { middleware })({ stream })).text).toBe('From the other endpoint.')
    },
    async 'a reply that was cut short is not kept'({ server, connect }) {
      server.script([{ text: 'Half of', finish: 'length' }])
      const run = connect([createCacheMiddleware()])
      await run().catch(() => {})
      expect((await run()).text).toBe(DEFAULT_TEXT)
    },
  },
}
