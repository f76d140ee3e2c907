import { countTokens, createCacheMiddleware } from 'hookline'
import { expect, it } from 'vitest'
import { ask, model, through } from '../support/calls'

const makeTools = (count) =>
  Array.from({ length: count }, (_, at) => ({
    name: `tool${at}`,
    description: 'Looks something up, and says what it found',
    parameters: { type: 'object', properties: { city: { enum: ['Paris'] }, days: {} }, required: ['city'] },
    execute() {},
  }))

const EDITS = {
  'a description': ([tool]) => Object.assign(tool, { description: 'Another' }),
  'a new field': ([tool]) => Object.assign(tool.parameters.properties.days, { minimum: 1 }),
  'a removed field': ([tool]) => delete tool.parameters.required,
  'an item': ([tool]) => tool.parameters.properties.city.enum.fill('Rome, which is in Italy'),
  'the order of keys': ([{ parameters }]) => {
    const { city } = parameters.properties
    delete parameters.properties.city
    parameters.properties.city = city
  },
  'the list': (tools) => tools.unshift({ ...tools[0], name: 'first' }),
}

for (const count of [1, 200]) {
  it.each(Object.entries(EDITS))(`sees an edit in place of %s among ${count} tools`, async (_, edit) => {
    const provider = model()
    const wrapped = through([createCacheMiddleware()], provider)
    const tools = makeTools(count)
    const call = async (tools) => {
      countTokens({ messages: [], tools })
      return Boolean((await wrapped.complete({ ...ask('Hello'), tools })).cached)
    }
    expect([await call(tools), await call(tools), await call(tools)]).toEqual([false, true, true])
    edit(tools)
    expect(await call(tools)).toBe(false)
    const edited = makeTools(count)
    edit(edited)
    expect(await call(edited)).toBe(true)
    expect(countTokens({ messages: [], tools })).toBe(countTokens({ messages: [], tools: edited }))
  })
}

it('sees a change in a date and in a getter of a class, which have no fields', async () => {
  const since = new Date(0)
  let description = 'One'
  class Described {
    name = 'described'
    parameters = {}
    get description() {
      return description
    }
  }
  for (const [tool, change] of [
    [{ name: 'dated', description: '', parameters: { default: since } }, () => since.setTime(1)],
    [new Described(), () => (description = 'Two')],
  ]) {
    const wrapped = through([createCacheMiddleware()], model())
    const call = async () => Boolean((await wrapped.complete({ ...ask('Hello'), tools: [tool] })).cached)
    expect([await call(), await call(), await call()]).toEqual([false, true, true])
    change()
    expect(await call()).toBe(false)
  }
})
