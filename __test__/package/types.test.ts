import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { lendDependencies, packedProject, ROOT, removeProject, SUBPATHS, tsc, writeFiles } from '../support/project.mjs'

/** `same<A, B>(true)` compiles only if the types are identical, which `any` is to no other. */
const SAME =
  'declare function same<A, B>(verdict: (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false): void'

const CORE = `
  import { Agent, createCacheMiddleware, createMiddleware, type Message, RateLimitError, type ToolCall } from 'hookline'
  import { scriptedProvider } from 'hookline/testing'
  ${SAME}
  declare module 'hookline' { interface Metadata { tenant: string } }
  createMiddleware({ name: 'typed', onSettled: ({ metadata }) => same<typeof metadata.tenant, string>(true) })
  const counter = createMiddleware({
    name: 'counter',
    calls: 0,
    beforeRequest: (context) => same<typeof context.messages, Message[]>(true),
  })
  same<typeof counter.calls, number>(true)
  // @ts-expect-error a hook returns its own kind of value
  createMiddleware({ name: 'wrong', beforeRequest: () => 'text' })
  // @ts-expect-error there is no such option
  createCacheMiddleware({ ttl: 1 })
  export async function main(error: unknown) {
    const agent = new Agent({ provider: scriptedProvider(['Hello']), middleware: [counter, createCacheMiddleware()] })
    for await (const event of agent.stream('Hello')) {
      if (event.type === 'tool_call') same<typeof event.data, ToolCall>(true)
    }
    if (error instanceof RateLimitError) same<typeof error.retryAfterMs, number | undefined>(true)
  }`

const WITH_PEERS = `
  import { Client } from '@modelcontextprotocol/sdk/client/index.js'
  import { Agent, defineTool } from 'hookline'
  import { mcpTools } from 'hookline/mcp'
  import { OpenAIProvider } from 'hookline/openai'
  import { createTracingMiddleware } from 'hookline/otel'
  import OpenAI from 'openai'
  import { z } from 'zod'
  ${SUBPATHS.map((subpath, at) => `export * as subpath${at} from '${subpath}'`).join('\n')}
  ${SAME}
  const forecast = defineTool({
    name: 'forecast',
    description: 'The weather',
    parameters: z.object({ city: z.string(), days: z.number().default(1) }),
    execute: (args) => same<typeof args, { city: string; days: number }>(true),
  })
  export async function main() {
    // A peer's classes have private members, so its declarations for import and for require do not mix.
    const provider = new OpenAIProvider({ model: 'any', client: new OpenAI() })
    const tools = [forecast, ...(await mcpTools(new Client({ name: 'test', version: '1' })))]
    return new Agent({ provider, tools, middleware: [createTracingMiddleware()] })
  }`

const CONSUMERS = [
  ['an ES module', 'main.mts', {}],
  ['CommonJS', 'main.cts', {}],
  ['a bundler', 'main.ts', { module: 'preserve', moduleResolution: 'bundler' }],
] as const

let bare: string
let withPeers: string

beforeAll(async () => {
  ;[bare, withPeers] = await Promise.all([packedProject(), packedProject()])
  lendDependencies(withPeers)
}, 300_000)

afterAll(() => {
  removeProject(bare)
  removeProject(withPeers)
})

test.each(CONSUMERS)('with no peer installed, the declarations are sound and infer in %s', async (_, file, options) => {
  writeFiles(bare, { [file]: CORE })
  const strictest = { skipLibCheck: false, exactOptionalPropertyTypes: true, lib: ['es2023'] }
  const typeRoots = [join(ROOT, 'node_modules/@types')]
  expect(await tsc(bare, { ...options, ...strictest, typeRoots, noEmit: true }, [file])).toBe('')
})

test("the declarations need neither Node's types nor a `lib`", async () => {
  writeFiles(bare, { 'main.mts': CORE })
  const options = { skipLibCheck: false, types: [], target: 'es2022', lib: undefined, noEmit: true }
  expect(await tsc(bare, options, ['main.mts'])).toBe('')
})

test.each(CONSUMERS)(
  "every subpath has types, which fit the peers' own, in %s",
  async (_, file, options) => {
    writeFiles(withPeers, { [file]: WITH_PEERS })
    expect(await tsc(withPeers, { ...options, skipLibCheck: true, noEmit: true }, [file])).toBe('')
  },
  300_000,
)
