/** Long runs through each real framework and client, against a server that keeps a vendor's rules and bills by them. */

import { Agent, createContextMiddleware } from 'hookline'
import { AnthropicProvider } from 'hookline/anthropic'
import { afterAll, describe, expect, it } from 'vitest'
import { benchFor, callTo, sent, weatherTool } from '../adapters/cases.js'
import { loadDrivers } from '../adapters/driver.js'
import { DEFAULT_TEXT, startModelServer } from '../support/model-server.mjs'
import { catchWarnings } from '../support/warnings.js'
import { lines } from './fixtures.js'

const server = await startModelServer()
afterAll(() => server.close())
Object.assign(globalThis, { AI_SDK_LOG_WARNINGS: false })

const REPORT = `${lines('north', 4000)}The vault code is 4711.\n${lines('south', 4000)}`
const refusals = (): string[] => server.requests.flatMap(({ refused }) => refused ?? [])
const calls = (count: number) =>
  Array.from({ length: count }, (_, at) => callTo('weather', { city: `c${at}` }, `call_${at}`))

for (const driver of await loadDrivers()) {
  describe.each([false, true])(`${driver.adapter} on ${driver.protocol}, streamed: %s`, (stream) => {
    it('cuts a huge result, recalls its middle, and refuses a copy of the note', async () => {
      const { connect } = benchFor(server, driver, stream)
      const copy = callTo('weather', { city: 'Paris [99 characters left out: recall ref 2]' }, 'call_3')
      server.script([callTo('weather'), callTo('recall', { query: 'vault' }, 'call_2'), copy], {
        contextWindow: 10_000,
      })
      const { cities, tools } = weatherTool(() => REPORT)
      expect((await connect([createContextMiddleware()], { tools })()).text).toBe(DEFAULT_TEXT)
      expect(refusals()).toEqual([])
      expect([sent(server, 2).includes('4711'), sent(server, 3).includes('code is 4711')]).toEqual([false, true])
      expect(sent(server)).toContain('so the tool did not run')
      expect(sent(server)).not.toMatch(/JSON ?pars|valid JSON/i)
      expect(cities).toEqual(['Paris'])
    })

    it('goes on after the vendor has found a request too long', async () => {
      const { connect } = benchFor(server, driver, stream)
      server.script(calls(4), { contextWindow: 3000 })
      const { tools } = weatherTool(({ city }) => lines(city, 150))
      expect((await connect([createContextMiddleware()], { tools })()).text).toBe(DEFAULT_TEXT)
      expect(refusals()).toHaveLength(1)
    })
  })

  describe(`${driver.adapter} on ${driver.protocol}`, () => {
    const isClaude = driver.protocol === 'messages'

    // Genkit's plugin for OpenAI has no place for a mark, and the Agents SDK hides a Chat Completions model's name.
    if (!/Genkit/.test(driver.adapter) && !(/Agents/.test(driver.adapter) && driver.protocol === 'chat')) {
      it('writes the marks for a model that takes them', async () => {
        const { connect } = benchFor(server, driver, false)
        // Nor does it pass on a mark in a tool's result.
        const count = /Agents/.test(driver.adapter) ? 1 : 2
        server.script(calls(1))
        await connect([createContextMiddleware()], { ...weatherTool(), ...(!isClaude && { model: 'gpt-5.6' }) })()
        expect(sent(server).match(isClaude ? /cache_control/g : /prompt_cache_breakpoint/g)).toHaveLength(count)
      })
    }

    it('keeps the cache warm from step to step', async () => {
      const { connect } = benchFor(server, driver, false)
      server.script(calls(4))
      await connect(
        [createContextMiddleware()],
        weatherTool(({ city }) => lines(city, 300)),
      )()
      const [before, last] = server.requests.slice(-2).map(({ bill }) => bill)
      expect(last?.cacheReadTokens).toBeGreaterThan((before?.promptTokens as number) - 200)
      if (!isClaude) expect(sent(server)).not.toMatch(/cache_control|breakpoint/)
    })

    if (!isClaude) return
    it('leaves out thinking that an edit has made invalid', async () => {
      catchWarnings('HOOKLINE_REQUEST_MENDED')
      const { connect } = benchFor(server, driver, false)
      server.script(
        calls(4).map((call, at) => ({ ...call, reasoning: [{ text: 'Hm', signature: `s${at}`, bound: true }] })),
      )
      const { tools } = weatherTool(({ city }) => lines(city, 150))
      expect((await connect([createContextMiddleware({ maxTokens: 5000 })], { tools })()).text).toBe(DEFAULT_TEXT)
      expect(sent(server)).toContain('characters left out')
      expect(refusals().length).toBeGreaterThan(0)
    })
  })
}

describe('AnthropicProvider', () => {
  const provider = new AnthropicProvider({ model: 'claude-sonnet-4-5', baseURL: server.url, apiKey: 'key' })
  const tools = [
    { name: 'weather', description: '', parameters: { type: 'object' }, execute: ({ city }) => lines(city, 200) },
  ]

  async function bill(middleware): Promise<number> {
    server.script(calls(80))
    await new Agent({ provider, tools, middleware, systemPrompt: lines('rule', 200), maxIterations: 81 }).run('Go')
    expect(refusals()).toEqual([])
    const { promptTokens, cacheReadTokens: read, cacheWriteTokens: written } = server.bill()
    expect(read / promptTokens).toBeGreaterThan(0.75)
    return promptTokens - read - written + 0.1 * read + 1.25 * written
  }

  it('marks a run with tools by itself, and the context middleware cuts that bill by more than a third', async () => {
    expect((await bill([createContextMiddleware()])) / (await bill([]))).toBeLessThan(0.66)
  })

  it("marks no request without tools, and none that has the caller's marks", async () => {
    server.script()
    await provider.complete({ messages: [{ role: 'user', content: 'Hi' }] })
    expect(sent(server)).not.toContain('cache_control')
    await provider.complete({
      messages: [
        { role: 'system', content: 'Rules', cacheMark: {} },
        { role: 'user', content: 'Hi' },
      ],
      tools,
    })
    expect(sent(server).match(/cache_control/g)).toHaveLength(1)
  })
})
