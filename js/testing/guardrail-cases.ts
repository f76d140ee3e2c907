/** What must hold of a call under a guardrail. */

import assert from 'node:assert/strict'
import { createCacheMiddleware, createRetryMiddleware, type GuardrailCheck, guardrail } from '../index.js'
import { type Cases, callTo, failsWith, gate, hanging, type TestReply, USUAL_TEXT } from './scene.js'

const blocks: GuardrailCheck = (text) => (/falcon|Sunny/.test(text) ? { block: 'a codename' } : undefined)
const masks: GuardrailCheck = (text) => ({ replace: text.replace(/falcon|Sunny/g, '***') })

const FRAGMENTS = [
  'Our plan for the spring ',
  'is known as fal',
  'con, and ',
  'it starts in May, ',
  'if all goes well.',
]

export const REPLY_CHECKS: Cases = {
  async 'blocked input is not sent'(scene) {
    await failsWith(scene.connect([guardrail({ input: blocks })])({ prompt: 'What is falcon?' }), 'BLOCKED')
    assert.deepEqual(scene.sent, [])
  },
  async 'replaced input is what is sent'(scene) {
    await scene.connect([guardrail({ input: masks })])({ prompt: 'What is falcon?' })
    assert.match(scene.sent.join(), /What is \*\*\*\?/)
    assert.doesNotMatch(scene.sent.join(), /falcon/)
  },
  async 'a parallel check that blocks ends the request'(scene) {
    const { line, arrived, ended } = hanging()
    scene.script = [line]
    const input = () => arrived.then(() => ({ block: 'off topic' }))
    await failsWith(scene.connect([guardrail({ input, parallel: true })])(), 'BLOCKED')
    await ended
  },
  async 'a blocked reply fails the run, and nothing tries again'(scene) {
    scene.otherwise = { text: FRAGMENTS }
    const run = scene.connect([createRetryMiddleware({ baseDelayMs: 0 }), guardrail({ output: blocks, holdChars: 8 })])
    await failsWith(run(), 'BLOCKED')
    assert.equal(scene.sent.length, 1)
    assert.ok('Our plan for the spring is known as '.startsWith(scene.streamed.join('')), 'Blocked text was streamed')
  },
  async 'a replacement is what the caller gets, from the cache too'(scene) {
    scene.script = [{ text: FRAGMENTS }]
    const run = scene.connect([createCacheMiddleware(), guardrail({ output: masks, holdChars: 8 })])
    const masked = FRAGMENTS.join('').replace('falcon', '***')
    assert.deepEqual([(await run()).text, (await run()).text], [masked, masked])
    assert.equal(scene.streamed.join(''), scene.stream ? masked + masked : '')
  },
}

export const STREAM_CHECKS: Cases = {
  async 'checked text arrives while the provider is still sending'(scene) {
    const { opened, open } = gate()
    scene.script = [{ text: ['One two three four five ', 'six'], pause: opened }]
    function onText(text: string): void {
      scene.streamed.push(text)
      open()
    }
    await scene.connect([guardrail({ output: async () => {}, holdChars: 8 })])({ onText })
    assert.equal(scene.streamed.join(''), 'One two three four five six')
  },
}

export const TOOL_CHECKS: Cases = {
  async 'the model reads an error in place of a blocked tool result'(scene) {
    scene.script = [callTo('weather')]
    assert.equal((await scene.connect([guardrail({ toolResult: blocks })], scene.weather)()).text, USUAL_TEXT)
    assert.match(scene.sent[1] ?? '', /The tool ran and succeeded.*Do not repeat the call.*a codename/)
    assert.doesNotMatch(scene.sent.join(), /Sunny/)
  },
  async 'input and tool results are checked once, and stay replaced'(scene) {
    scene.script = [callTo('weather')]
    const seen: string[] = []
    const check: GuardrailCheck = (text, context) => {
      seen.push(text)
      return masks(text, context)
    }
    await scene.connect([guardrail({ input: check, toolResult: check })], scene.weather)({ prompt: 'I am falcon' })
    assert.deepEqual(seen, ['I am falcon', 'Sunny in Paris'])
    assert.match(scene.sent[1] ?? '', /\*\*\* in Paris/)
    assert.doesNotMatch(scene.sent.join(), /falcon|Sunny/)
  },
  async 'no tool runs until a parallel check has passed'(scene) {
    const { opened, open } = gate()
    const answer = (): Partial<TestReply> => {
      setTimeout(open, 20)
      return callTo('weather')
    }
    scene.script = [answer]
    const input = () => opened.then(() => ({ block: 'off topic' }))
    await failsWith(scene.connect([guardrail({ input, parallel: true })], scene.weather)(), 'BLOCKED')
    assert.deepEqual(scene.cities, [])
  },
}

export const STREAMED_TOOL_CHECKS: Cases = {
  async 'the tools of a blocked reply do not run'(scene) {
    scene.script = [{ text: FRAGMENTS, ...callTo('weather') }]
    await failsWith(scene.connect([guardrail({ output: blocks })], scene.weather)(), 'BLOCKED')
    assert.deepEqual(scene.cities, [])
  },
}
