import { tool as agentsTool, RunContext } from '@openai/agents'
import { tool as aiTool } from 'ai'
import { genkit, z as genkitZ } from 'genkit'
import { memoryStore, toolCache } from 'hookline'
import { wrapAiSdkTools } from 'hookline/ai-sdk'
import { toGenkitMiddleware, toGenkitModel } from 'hookline/genkit'
import { toLangChainMiddleware, toLangChainModel } from 'hookline/langchain'
import { wrapTools } from 'hookline/openai-agents'
import { scriptedProvider } from 'hookline/testing'
import { createAgent, tool as langChainTool } from 'langchain'
import { expect, it } from 'vitest'
import { z } from 'zod'

const schema = z.object({})

/** Each calls a tool named `get` through the list. */
const DOORS = {
  'the AI SDK': (list, description, execute) =>
    wrapAiSdkTools({ get: aiTool({ description, inputSchema: schema, execute }) }, list).get.execute(
      {},
      { toolCallId: 'c', messages: [] },
    ),
  'OpenAI Agents': (list, description, execute) =>
    wrapTools([agentsTool({ name: 'get', description, parameters: schema, execute })], list)[0].invoke(
      new RunContext(),
      '{}',
    ),
  async Genkit(list, description, execute) {
    const ai = genkit({})
    const { messages } = await ai.generate({
      model: toGenkitModel(ai, scriptedProvider([{ toolCalls: [{ name: 'get' }] }, 'Done'])),
      tools: [ai.defineTool({ name: 'get', description, inputSchema: genkitZ.object({}) }, execute)],
      use: [toGenkitMiddleware(list)],
      prompt: 'Get it',
    })
    return messages.at(-2).content[0].toolResponse.output
  },
  async LangChain(list, description, execute) {
    const agent = createAgent({
      model: toLangChainModel(scriptedProvider([{ toolCalls: [{ name: 'get' }] }, 'Done'])),
      tools: [langChainTool(execute, { name: 'get', description, schema })],
      middleware: [toLangChainMiddleware(list)],
    })
    return (await agent.invoke({ messages: [{ role: 'user', content: 'Get it' }] })).messages.at(-2).content
  },
}

it.each(Object.entries(DOORS))('keeps apart the cached results of two tools of one name in %s', async (_, call) => {
  const store = memoryStore()
  const get = (description, result) => call([toolCache({ tools: ['get'], store })], description, async () => result)
  expect(await get('Gets a contact', 'crm')).toBe('crm')
  expect(await get('Gets an invoice', 'billing')).toBe('billing')
  expect(await get('Gets a contact', 'not run')).toBe('crm')
})
