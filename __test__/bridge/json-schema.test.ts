import { ToolBridge } from 'hookline'
import { expect, test } from 'vitest'
import { echo } from './tools'

const LONG = 'a'.repeat(5000)

const call = (field, value, more = {}) =>
  new ToolBridge({ tools: [echo('t', { type: 'object', properties: { field }, ...more })] }).call('t', { field: value })

test('a long string reaches the tool whole', async () => {
  expect((await call({ type: 'string' }, LONG)).args).toEqual({ field: LONG })
  expect((await call({ minLength: 1 }, LONG)).args).toEqual({ field: LONG })
})

test.each([
  [{ type: 'number' }],
  [{ maxLength: 10 }],
  [{ pattern: '^b*$' }],
  [{ enum: [''] }],
  [{ anyOf: [{ const: '' }] }],
  [{}, { allOf: [{ additionalProperties: { maxLength: 10 } }] }],
])('a long string is held to %j', async (field, more = {}) => {
  await expect(call(field, LONG, more)).rejects.toMatchObject({ kind: 'invalid-input' })
})

test('half of a surrogate pair is refused in a long string too', async () => {
  await expect(call({ type: 'string' }, `${LONG}\ud83d`)).rejects.toThrow('half of a surrogate pair')
})

test('a number that is not finite does not pass for null', async () => {
  const capped = { type: ['number', 'null'], maximum: 10 }
  await expect(call(capped, JSON.parse('1e999'))).rejects.toThrow('not finite')
  await expect(call({ items: capped }, [Number.NaN])).rejects.toThrow('not finite')
  expect((await call(capped, null)).args).toEqual({ field: null })
})
