/** The conformance suite itself must tell an adapter that is wrong. */

import { type AdapterUnderTest, adapterConformance } from 'hookline/testing'
import { expect, it } from 'vitest'

const ignoring: AdapterUnderTest = {
  lacks: ['streaming', 'tools'],
  connect:
    ({ model }) =>
    async ({ prompt, signal }) => ({ text: (await model(prompt, signal)).text.join('') }),
}

it.each(['hooks', 'redaction', 'fallback', 'retry', 'principal'])(
  'fails an adapter that ignores its middleware, in every case about %s',
  async (topic) => {
    const cases = adapterConformance(ignoring).filter((each) => each.topic === topic)
    const outcomes = await Promise.allSettled(cases.map(({ run }) => run()))
    expect(new Set(outcomes.map(({ status }) => status))).toEqual(new Set(['rejected']))
  },
)

it('leaves out the cases for what a framework lacks', () => {
  const isSpecial = ({ name }: { name: string }): boolean => /streamed|^tools|^approval/.test(name)
  expect(adapterConformance(ignoring).filter(isSpecial)).toEqual([])
  expect(adapterConformance({ ...ignoring, lacks: [] }).some(isSpecial)).toBe(true)
})

it('names a wrong option', () => {
  expect(() => adapterConformance({ ...ignoring, lacks: ['cache' as never] })).toThrow('`lacks` must be')
})
