import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { describe, expect, it, onTestFinished } from 'vitest'
import { startModelServer } from '../support/model-server.mjs'
import { hasRedis, startRedis } from '../support/redis.mjs'

/** Each prints the answer to "Hello", streamed if `streams`. `list` holds a cache on Redis. */
const PROGRAMS = {
  'AI SDK': `
    import { createOpenAI } from '@ai-sdk/openai'
    import { generateText, streamText, wrapLanguageModel } from 'ai'
    import { toAiSdkMiddleware } from 'hookline/ai-sdk'
    const model = wrapLanguageModel({ model: createOpenAI()('gpt-4.1'), middleware: toAiSdkMiddleware(list) })
    console.log(await (await (streams ? streamText : generateText)({ model, prompt: 'Hello' })).text)`,
  LangChain: `
    import { ChatOpenAI } from '@langchain/openai'
    import { toLangChainMiddleware } from 'hookline/langchain'
    import { createAgent } from 'langchain'
    const agent = createAgent({ model: new ChatOpenAI({ model: 'gpt-4.1' }), middleware: [toLangChainMiddleware(list)] })
    if (!streams) console.log((await agent.invoke({ messages: 'Hello' })).messages[1].text)
    else for await (const [chunk] of await agent.stream({ messages: 'Hello' }, { streamMode: 'messages' })) console.log(chunk.text)`,
  Genkit: `
    import { openAICompatible } from '@genkit-ai/compat-oai'
    import { genkit } from 'genkit'
    import { toGenkitMiddleware } from 'hookline/genkit'
    const ai = genkit({ plugins: [openAICompatible({ name: 'local' })] })
    const onChunk = streams ? (chunk) => console.log(chunk.text) : undefined
    const { text } = await ai.generate({ model: 'local/gpt-4.1', prompt: 'Hello', use: [toGenkitMiddleware(list, { id: 'local' })], onChunk })
    if (!streams) console.log(text)`,
  'OpenAI Agents': `
    import { Agent, OpenAIProvider, Runner } from '@openai/agents'
    import { wrapModel } from 'hookline/openai-agents'
    const agent = new Agent({ name: 'Assistant', model: wrapModel(await new OpenAIProvider().getModel('gpt-4.1'), list) })
    const result = await new Runner({ tracingDisabled: true }).run(agent, 'Hello', { stream: streams })
    if (!streams) console.log(result.finalOutput)
    else for await (const text of result.toTextStream()) console.log(text)`,
}

describe.skipIf(!hasRedis)('a reply that another process has cached', () => {
  it.each(Object.entries(PROGRAMS))('streams from Redis in %s', async (_, program) => {
    const [server, redis] = await Promise.all([startModelServer(['Cached once.']), startRedis()])
    onTestFinished(async () => void (await Promise.all([server.close(), redis.stop()])))
    for (const streams of [false, true]) {
      const source = `
        import { createCacheMiddleware, redisStore } from 'hookline'
        const streams = ${streams}
        const list = [createCacheMiddleware({ store: redisStore(process.env.REDIS_URL) })]
        ${program}`
      const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', source], {
        cwd: fileURLToPath(new URL('../..', import.meta.url)),
        env: { ...process.env, ...server.env, REDIS_URL: redis.url },
      })
      expect(stdout.trim()).toBe('Cached once.')
    }
    expect(server.requests).toHaveLength(1)
  })
})
