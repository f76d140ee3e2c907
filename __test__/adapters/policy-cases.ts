import {
  createCacheMiddleware,
  createFallbackMiddleware,
  createRedactionMiddleware,
  createRetryMiddleware,
  createSpendMiddleware,
  guardrail,
  type Middleware,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { expect } from 'vitest'
import { DEFAULT_TEXT } from '../support/model-server.mjs'
import { type Cases, callTo, PNG, sent, shown, weatherTool } from './cases.js'

const EMAIL = 'ada@example.com'

export const POLICY_CASES: Cases = {
  spend: {
    async 'a run with a retry and a tool is recorded as the vendor bills it'({ server, connect }) {
      server.script([{ status: 503 }, callTo('weather', { city: 'Paris' }), DEFAULT_TEXT])
      const spend = createSpendMiddleware({ prices: { inputPerMillion: 1e6, outputPerMillion: 1e6 } })
      await connect([spend, createRetryMiddleware({ baseDelayMs: 1 })], { tools: weatherTool().tools })()
      const { promptTokens, totalTokens } = server.bill()
      expect(await spend.report()).toMatchObject([{ calls: 2, promptTokens, cost: totalTokens, estimatedAttempts: 0 }])
    },
  },
  redaction: {
    async 'a tool does not run with a placeholder that has no value, and the model is told'({ server, connect }) {
      server.script([callTo('weather', { city: '[EMAIL_bcdfghjk]' }), 'Which address?'])
      const { cities, tools } = weatherTool()
      const outcome = await connect([createRedactionMiddleware()], { tools })()
      expect([cities, outcome.text]).toEqual([[], 'Which address?'])
      expect(sent(server, 2)).toContain('placeholder')
    },
    async 'a tool gets the value of a placeholder that the model has respelled'({ server, connect }) {
      const respelled = (): string => String(/EMAIL_[a-z]+/.exec(sent(server, 1))).toUpperCase()
      server.script([() => callTo('weather', { city: respelled() }), () => ({ text: ['To ', respelled()] })])
      const { cities, tools } = weatherTool()
      const outcome = await connect([createRedactionMiddleware()], { tools })({ prompt: EMAIL })
      expect([cities, outcome.text]).toEqual([[EMAIL], `To ${EMAIL}`])
      expect(sent(server, 2)).not.toContain(EMAIL)
    },
    async 'the provider never sees a value, and the caller and tools get it back'({ server, connect, stream }) {
      const placeholder = (): string => /\[EMAIL_[a-z]+\]/.exec(sent(server, 1))?.[0] as string
      server.script([
        () => ({ ...callTo('weather', { city: placeholder() }), text: ['For ', placeholder()] }),
        () => ({ text: ['Sent to ', placeholder().slice(0, 5), placeholder().slice(5)] }),
      ])
      const { cities, tools } = weatherTool()
      const outcome = await connect([createRedactionMiddleware()], { tools })({ prompt: `I am ${EMAIL}`, image: PNG })
      expect(outcome.text).toBe(`Sent to ${EMAIL}`)
      if (stream) expect(outcome.streamed.join('')).toContain(`Sent to ${EMAIL}`)
      expect(cities).toEqual([EMAIL])
      expect(sent(server, 1) + sent(server, 2)).not.toContain(EMAIL)
      expect(sent(server, 2)).toContain(PNG)
    },
  },
  guardrails: {
    async 'replaced text reaches the caller by no way'({ server, connect }) {
      const text = ['The plan for the spring is ', 'fal', 'con', ', and it starts in May, ', 'if all goes well.']
      server.script([{ text, reasoning: [{ text: 'I know falcon.' }] }])
      const output = (seen: string) => ({ replace: seen.replaceAll('falcon', '***') })
      const outcome = await connect([guardrail({ output, holdChars: 8 })])()
      expect(outcome.text).toBe(text.join('').replace('falcon', '***'))
      expect(shown(outcome.visible)).not.toMatch(/falcon|'fal'|'con'/)
    },
    async 'a run with reasoning and a tool that passes is the same run'({ server, connect }) {
      const bodies = []
      for (const list of [[], [guardrail({ input() {}, async output() {}, toolResult() {}, holdChars: 4 })]]) {
        const reasoning = [{ text: 'I should look.', signature: 'signed' }]
        server.script([{ ...callTo('weather'), text: 'Let me look that up.', reasoning }, 'It is sunny in Paris.'])
        expect((await connect(list, { tools: weatherTool().tools })()).text).toBe('It is sunny in Paris.')
        const { stream_options, ...body } = server.requests[1]?.body ?? {}
        bodies.push(JSON.stringify(body).replace(/(msg|rs|fc)_\d+/g, '$1'))
      }
      expect(bodies[1]).toBe(bodies[0])
    },
  },
  fallback: {
    async "a hookline provider answers in place of the framework's model"({ server, connect, stream }) {
      server.script([], { fallback: { status: 500 } })
      const spare = scriptedProvider([
        { toolCalls: [{ name: 'weather', arguments: { city: EMAIL } }] },
        'From the spare.',
      ])
      const { cities, tools } = weatherTool()
      const outcome = await connect([createFallbackMiddleware({ providers: [spare] }), createRedactionMiddleware()], {
        tools,
      })()
      expect(outcome).toMatchObject({ text: 'From the spare.', streamed: stream ? ['From ', 'the ', 'spare.'] : [] })
      expect(cities).toEqual([EMAIL])
      expect(spare.requests[1]?.messages.map(({ role }) => role)).toEqual(['user', 'assistant', 'tool'])
      expect(JSON.stringify(spare.requests)).not.toContain(EMAIL)
      expect(server.requests).toHaveLength(2)
    },
  },
  streaming: {
    async 'onChunk rewrites the stream and the final reply'({ server, connect }) {
      server.script([{ text: ['The ', 'secret', ' is out.'] }])
      const masking: Middleware = {
        name: 'masking',
        onChunk: (chunk) => ({
          id: chunk.id,
          finishReason: chunk.finishReason,
          delta: { ...chunk.delta, content: chunk.delta.content?.replace('secret', '***') },
        }),
      }
      const run = connect([masking, createCacheMiddleware()])
      for (const outcome of [await run(), await run()]) {
        expect([outcome.text, outcome.streamed.join('')]).toEqual(['The *** is out.', 'The *** is out.'])
        expect(shown(outcome)).not.toContain('secret')
      }
    },
    async 'a stream that fails before its content is retried'({ server, connect }) {
      server.script([{ text: 'Never', cut: { after: 0, by: 'reset' } }, 'Second try.'])
      const { streamed } = await connect([createRetryMiddleware({ baseDelayMs: 0 })])()
      expect(streamed.join('')).toBe('Second try.')
    },
    async 'a stream that breaks after content is neither retried nor kept'({ server, connect }) {
      server.script([{ text: ['Hel', 'lo'], cut: { after: 1, by: 'close' } }])
      const texts: string[] = []
      const run = connect([createRetryMiddleware({ baseDelayMs: 0 }), createCacheMiddleware()])
      await run({ onText: (text) => texts.push(text) }).catch(() => {})
      expect(server.requests).toHaveLength(1)
      expect(texts).not.toContain('lo')
      expect((await run()).text).toBe(DEFAULT_TEXT)
    },
  },
}
