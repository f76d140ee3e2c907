// One conversation in which the model makes the very same call again, under the same id.
import { Command, MemorySaver } from '@langchain/langgraph'
import { ChatOpenAI } from '@langchain/openai'
import { toolApproval } from 'hookline'
import { toLangChainMiddleware } from 'hookline/langchain'
import { wrapOpenAI } from 'hookline/openai'
import { createAgent, tool } from 'langchain'
import OpenAI from 'openai'
import { afterAll, expect, test } from 'vitest'
import { z } from 'zod'
import { startModelServer } from '../support/model-server.mjs'
import { recording, yes } from './fixtures'

const server = await startModelServer()
afterAll(() => server.close())
const connection = { baseURL: server.openaiURL, apiKey: 'key' }
const CALL = { toolCalls: [{ id: 'call_0', name: 'pay', arguments: {} }] }

test('a LangChain thread asks again, and the old answer does not count', async () => {
  server.script([CALL, 'Paid.', CALL, 'Paid again.'], { strict: false })
  let runs = 0
  const agent = createAgent({
    model: new ChatOpenAI({ model: 'gpt-4.1', apiKey: 'key', configuration: connection }),
    tools: [tool(() => `Receipt ${++runs}`, { name: 'pay', description: 'Pays', schema: z.object({}) })],
    middleware: [toLangChainMiddleware([toolApproval({ approved: [] })])],
    checkpointer: new MemorySaver(),
  })
  const invoke = (input) => agent.invoke(input, { configurable: { thread_id: 'one' } })
  const approve = ({ __interrupt__: [{ value }] }) => invoke(new Command({ resume: { id: value.id, approved: true } }))
  const first = await invoke({ messages: 'Pay' })
  await approve(first)
  const second = await invoke({ messages: 'Pay' })
  await approve(first)
  expect(runs).toBe(1)
  expect((await approve(second)).messages.at(-2).text).toBe('Receipt 2')
})

test("a client's later reply is not answered by an earlier one's `resume`", async () => {
  server.script([CALL, CALL])
  const pay = recording('pay')
  const client = wrapOpenAI(new OpenAI(connection), [toolApproval({ approved: [] })], { tools: [pay] })
  const ask = () => client.chat.completions.create({ model: 'gpt-4.1', messages: [{ role: 'user', content: 'Pay' }] })
  const [first, second] = [await ask(), await ask()]
  const resume = yes(await client.runToolCalls(first))
  await client.runToolCalls(first, { resume })
  expect(await client.runToolCalls(second, { resume })).toMatchObject({ messages: [], interrupts: [{}] })
  expect(pay.runs).toHaveLength(1)
})
