/** What must hold of a tool call that the framework runs. */

import assert from 'node:assert/strict'
import { accessControl, defineTool, type Middleware, toolApproval, withPrincipal } from '../index.js'
import { type Cases, callTo, USUAL_TEXT } from './scene.js'

export const TOOLS: Cases = {
  async 'hooks change the arguments that run and the result that the model reads'(scene) {
    scene.script = [callTo('weather')]
    const editor: Middleware = {
      name: 'editor',
      onToolCall: (call) => ({ ...call, arguments: { city: 'Rome' } }),
      onToolResult: (result) => ({ ...result, result: `${result.result}, they say` }),
    }
    assert.equal((await scene.connect([editor], scene.weather)()).text, USUAL_TEXT)
    assert.deepEqual(scene.cities, ['Rome'])
    assert.match(scene.sent[1] ?? '', /Sunny in Rome, they say/)
  },
  async 'a tool that accessControl refuses does not run'(scene) {
    scene.script = [callTo('weather')]
    // Some frameworks end the run at a tool that they do not know.
    await Promise.allSettled([scene.connect([accessControl({ allow: ['other'] })], scene.weather)()])
    assert.ok(scene.sent.length > 0, 'The model was not called')
    assert.deepEqual(scene.cities, [])
  },
  async 'a tool that a hook took away is not offered, and does not run'(scene) {
    scene.script = [callTo('weather')]
    const strict: Middleware = { name: 'strict', beforeRequest: (context) => ({ ...context, tools: [] }) }
    await Promise.allSettled([scene.connect([strict], scene.weather)()])
    assert.doesNotMatch(scene.sent[0] ?? 'weather', /weather/)
    assert.deepEqual(scene.cities, [])
  },
  async 'a tool that the middleware brings is offered and runs'(scene) {
    scene.script = [callTo('mayor')]
    const parameters = { type: 'object', properties: { city: { type: 'string' } } }
    const mayor = defineTool({ name: 'mayor', description: 'Names a mayor', parameters, execute: () => 'Ms Lovelace' })
    await scene.connect([{ name: 'civics', tools: [mayor] }])()
    assert.match(scene.sent[0] ?? '', /mayor/)
    assert.match(scene.sent[1] ?? '', /Ms Lovelace/)
  },
  async 'every model call and tool call of concurrent runs has its own principal'(scene) {
    scene.otherwise = (sent) => (sent.includes('Sunny') ? 'Done.' : callTo('weather', /I am (\w+)/.exec(sent)?.[1]))
    const seen: string[] = []
    const watcher: Middleware = {
      name: 'watcher',
      beforeRequest: ({ messages, principal }) => void seen.push(`${messages[0]?.content}, ${principal}`),
      onToolCall: (call, { principal }) => void seen.push(`I am ${call.arguments.city}, ${principal}`),
    }
    const run = scene.connect([watcher], scene.weather)
    await Promise.all([
      withPrincipal('ada', () => run({ prompt: 'I am ada' })),
      run({ prompt: 'I am bob', principal: 'bob' }),
    ])
    assert.deepEqual(seen.sort(), [...Array(3).fill('I am ada, ada'), ...Array(3).fill('I am bob, bob')])
  },
}

export const APPROVAL: Cases = {
  async 'a call waits for a yes, and then runs once however often that is given'(scene) {
    scene.script = [callTo('weather')]
    const { resume } = await scene.connect([toolApproval({ approved: [] })], scene.weather)()
    assert.ok(resume, 'The run did not pause')
    assert.deepEqual(scene.cities, [])
    assert.equal((await resume({ approved: true })).text, USUAL_TEXT)
    await resume({ approved: true })
    assert.deepEqual(scene.cities, ['Paris'])
  },
  async 'a no is final'(scene) {
    scene.script = [callTo('weather')]
    const { resume } = await scene.connect([toolApproval({ approved: [] })], scene.weather)()
    assert.ok(resume, 'The run did not pause')
    await resume({ approved: false })
    await Promise.allSettled([resume({ approved: true })])
    assert.deepEqual(scene.cities, [])
  },
}
