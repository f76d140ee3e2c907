/** Other tests rely on the server to refuse and to bill, so a rule that stopped working would pass unseen. */

import { afterAll, afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import { startModelServer } from './model-server.mjs'

const server = await startModelServer()
beforeEach(() => server.script())
afterEach(() => vi.useRealTimers())
afterAll(() => server.close())

const hello = { role: 'user', content: 'Hello' }
const BASES = {
  messages: { model: 'claude', max_tokens: 100, messages: [hello] },
  'chat/completions': { model: 'gpt-5', messages: [hello] },
  responses: { model: 'gpt-5', input: [hello] },
}
type Path = keyof typeof BASES

async function post(path: Path, fields: object = {}, key = 'a') {
  const body = JSON.stringify({ ...BASES[path], ...fields })
  const response = await fetch(`${server.openaiURL}/${path}`, { method: 'POST', body, headers: { 'x-api-key': key } })
  return { text: await response.text(), status: response.status, ...(await server.received(server.requests.length)) }
}

const text = (words: string, ttl?: string) => ({
  type: 'text',
  text: words,
  ...(ttl && { cache_control: { type: 'ephemeral', ttl } }),
})
const user = (...content: object[]) => ({ role: 'user', content })
const says = (...content: object[]) => ({ messages: [user(...content)] })
const use = { role: 'assistant', content: [{ type: 'tool_use', id: 'a', name: 'f', input: {} }] }
const result = { type: 'tool_result', tool_use_id: 'a', content: 'Done' }
const image = (media_type: string, data: string) => ({ type: 'image', source: { type: 'base64', media_type, data } })
const step = (id: string) => [
  hello,
  { role: 'assistant', tool_calls: [{ id, type: 'function', function: { name: 'f', arguments: '{}' } }] },
  { role: 'tool', tool_call_id: id, content: 'Done' },
]
const tool = (parameters: object, strict = false) => ({
  tools: [{ type: 'function', function: { name: 'f', parameters, strict } }],
})

test.each<[Path, string, object]>([
  ['messages', 'Extra inputs', { seed: 1 }],
  ['messages', 'Extra inputs', says({ ...text('Hi'), parts: [] })],
  ['messages', 'non-whitespace', says(text(' '))],
  ['messages', 'surrogate', says(text('\ud83d'))],
  ['messages', 'media_type', says(image('image/svg+xml', 'AAAA'))],
  ['messages', 'does not match', says(image('image/png', '/9j/AAAA'))],
  ['messages', 'immediately after', { messages: [hello, use, user(text('Hi'), result)] }],
  ['messages', 'must be unique', { messages: [hello, use, user(result), use, user(result)] }],
  ['messages', 'cannot be empty', { messages: [hello, use, user({ ...result, content: '', is_error: true })] }],
  ['messages', 'trailing whitespace', { messages: [hello, { role: 'assistant', content: 'So ' }] }],
  ['messages', 'top level', { tools: [{ name: 'f', input_schema: { type: 'object', anyOf: [] } }] }],
  ['messages', 'greater than `thinking', { thinking: { type: 'enabled', budget_tokens: 2000 } }],
  ['messages', 'maximum of 4', says(...Array(5).fill(text('Hi', '5m')))],
  ['messages', 'must not come after', says(text('Hi', '5m'), text('Hi', '1h'))],
  ['chat/completions', 'Unknown parameter', { top_k: 1 }],
  ['chat/completions', 'max_completion_tokens', { max_tokens: 9 }],
  ['chat/completions', 'empty array', { tools: [] }],
  ['chat/completions', 'no tool message', { messages: step('a').slice(0, 2) }],
  ['chat/completions', 'maximum length 40', { messages: step('a'.repeat(41)) }],
  ['chat/completions', 'missing items', tool({ type: 'object', properties: { list: { type: 'array' } } })],
  ['chat/completions', 'additionalProperties', tool({ type: 'object' }, true)],
  [
    'chat/completions',
    'unsupported image',
    says({ type: 'image_url', image_url: { url: 'data:image/bmp;base64,AA' } }),
  ],
  ['chat/completions', 'thought_signature', { model: 'gemini-3-flash', messages: step('a') }],
  ['chat/completions', 'reasoning_content', { model: 'deepseek-v4-flash', messages: step('a') }],
  ['chat/completions', 'length of 9', { model: 'mistral-large', messages: step('a') }],
  ['responses', 'Unknown parameter', { input: [{ ...hello, name: 'Ann' }] }],
  ['responses', 'output_text', { input: [{ role: 'assistant', content: [{ type: 'input_text', text: 'Hi' }] }] }],
  ['responses', 'No tool output', { input: [{ type: 'function_call', call_id: 'a', name: 'f', arguments: '{}' }] }],
  ['responses', 'not persisted', { store: false, input: [{ type: 'reasoning', id: 'rs_1', summary: [] }] }],
])('%s refuses with "%s", and bills nothing', async (path, reason, fields) => {
  expect(await post(path, fields)).toMatchObject({ status: 400, refused: expect.stringContaining(reason) })
  expect(server.bill().totalTokens).toBe(0)
  expect((await post(path)).status).toBe(200)
})

test.each(Object.keys(BASES) as Path[])('%s refuses a prompt beyond the context window', async (path) => {
  server.script([], { contextWindow: 2 })
  expect((await post(path)).refused).toMatch(/prompt is too long|maximum context length/)
})

test('a thinking block must come back as it was, and a bound one after the same messages', async () => {
  server.script([{ reasoning: [{ text: 'Hm', signature: 's', bound: true }], text: 'Hi' }])
  await post('messages')
  const again = async (first: object, thinking: string, fields = {}) => {
    const reply = { role: 'assistant', content: [{ type: 'thinking', thinking, signature: 's' }, text('Hi')] }
    return (await post('messages', { messages: [first, reply, hello], ...fields })).refused
  }
  const drops = { thinking: { type: 'adaptive', block_binding: { prefix_mismatch_behavior: 'drop_block' } } }
  expect(await again(user(text('Hello', '5m')), 'Hm')).toBeUndefined()
  expect(await again(hello, 'Edited')).toMatch(/Invalid `signature`/)
  expect(await again(user(text('Edited')), 'Hm')).toMatch(/different conversation/)
  expect(await again(user(text('Edited')), 'Hm', drops)).toBeUndefined()
})

describe('the bill', () => {
  /** With its role, 2,001 tokens. */
  const LONG = 'word'.repeat(2000)
  const cacheOf = async (...args: Parameters<typeof post>) => {
    const { bill } = await post(...args)
    return [bill.cacheReadTokens, bill.cacheWriteTokens, bill.cacheWriteHourTokens]
  }

  test("Anthropic's cache needs a mark, a long prefix and the same account", async () => {
    expect(await cacheOf('messages', says(text(LONG)))).toEqual([0, 0, 0])
    expect(await cacheOf('messages', says(text('Short', '5m')))).toEqual([0, 0, 0])
    expect(await cacheOf('messages', says(text(LONG, '1h'), text('More', '5m')))).toEqual([0, 2003, 2001])
    expect(await cacheOf('messages', says(text(LONG), text('Else', '5m')))).toEqual([2001, 2, 0])
    expect(await cacheOf('messages', says(text(LONG, '5m')), 'b')).toEqual([0, 2001, 0])
  })

  test('a mark looks back 20 blocks, and an entry lives for five minutes after its last use', async () => {
    vi.useFakeTimers({ toFake: ['Date'] })
    const readAfter = async (minutes: number, blocks: number) => {
      vi.advanceTimersByTime(minutes * 60_000)
      const filler = Array(blocks).fill(text(`${Date.now()}`))
      return (await cacheOf('messages', { ...says(text(LONG), ...filler), cache_control: { type: 'ephemeral' } }))[0]
    }
    const reads = [
      await readAfter(0, 0),
      await readAfter(4, 19),
      await readAfter(1, 20),
      await readAfter(3, 1),
      await readAfter(5, 1),
    ]
    expect(reads).toEqual([0, 2001, 0, 2001, 0])
  })

  test("OpenAI's cache is automatic, in steps of 128 tokens", async () => {
    const messages = [{ role: 'user', content: LONG }]
    expect(await cacheOf('chat/completions', { messages })).toEqual([0, 0, 0])
    expect(await cacheOf('chat/completions', { messages: [...messages, hello] })).toEqual([1920, 0, 0])
    expect(await cacheOf('chat/completions', { messages, model: 'gpt-5.6' })).toEqual([0, 1920, 0])
  })

  test('a stored conversation is billed again', async () => {
    const first = await post('responses')
    const second = await post('responses', { previous_response_id: JSON.parse(first.text).id })
    expect(second.bill.promptTokens).toBe(first.bill.totalTokens + first.bill.promptTokens)
  })

  test('a cut stream costs its prompt and what was sent, and an HTTP error nothing', async () => {
    server.script([{ text: ['four', 'more', 'toks', 'here'], cut: { after: 3, by: 'close' } }, { status: 500 }])
    await post('messages', { stream: true })
    await post('messages')
    expect(server.bill()).toMatchObject({ promptTokens: 3, completionTokens: 3, totalTokens: 6 })
  })
})
