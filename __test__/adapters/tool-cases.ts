import { AsyncLocalStorage } from 'node:async_hooks'
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import {
  accessControl,
  createCacheMiddleware,
  createTimeoutMiddleware,
  filesystem,
  loopGuard,
  type Middleware,
  skills,
  type ToolResult,
  toolApproval,
  toolCache,
  toolLimit,
  toolRetry,
  toolSearch,
  withPrincipal,
} from 'hookline'
import { expect, onTestFinished } from 'vitest'
import { DEFAULT_TEXT, type ModelServer } from '../support/model-server.mjs'
import { type Cases, callTo, codesOf, errorsOf, sent, weatherTool } from './cases.js'

function temporaryFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'hookline-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  return folder
}

/** A refused resume ends the run in some frameworks, and is an error result in others. */
const refused = (run: Promise<unknown> | undefined): Promise<unknown> | undefined => run?.catch(() => {})

/** A model that answers each first message with the very same call, as vendors do that number calls from `call_0`. */
function repeatOneCall(server: ModelServer): void {
  const hasCalled = (body: object): boolean => JSON.stringify(body).includes('call_0')
  server.script([], {
    fallback: ({ body }) => (hasCalled(body) ? DEFAULT_TEXT : callTo('weather', undefined, 'call_0')),
  })
}

export const TOOL_CASES: Cases = {
  toolHooks: {
    async 'loopGuard tells the model, and then ends the run'({ server, connect }) {
      server.script([1, 2, 3, 4].map((step) => callTo('weather', undefined, `call_${step}`)))
      const { cities, tools } = weatherTool()
      expect(await codesOf(connect([loopGuard({ maxRepeats: 1 })], { tools })())).toContain('LOOP_DETECTED')
      expect([2, 3].map((count) => sent(server, count).includes('Automatic note'))).toEqual([false, true])
      expect(cities).toHaveLength(3)
    },
    async 'hooks and layers change the arguments and the result, in order'({ server, connect }) {
      server.script([callTo('weather')])
      const { cities, tools } = weatherTool()
      const editor: Middleware = {
        name: 'editor',
        onToolCall: (call) => ({ ...call, arguments: { city: `${call.arguments.city}-call` } }),
        handle: async (name, args, _role, next) => `${await next(name, { city: `${args.city}-layer` })}-out`,
        onToolResult: (result) => ({ ...result, result: `${result.result}-result` }),
      }
      await connect([editor], { tools })()
      expect(cities).toEqual(['Paris-call-layer'])
      expect(sent(server)).toContain('Sunny in Paris-call-layer-out-result')
    },
    async 'a call that a layer refuses does not run, and the model is told'({ server, connect }) {
      server.script([callTo('weather')])
      const { cities, tools } = weatherTool()
      expect((await connect([accessControl({ deny: ['weather'] })], { tools })()).text).toBe(DEFAULT_TEXT)
      expect(cities).toEqual([])
      expect(sent(server)).toMatch(/denied|not allowed/i)
    },
    async 'a tool that access rules would refuse is not offered'({ server, connect }) {
      const { tools } = weatherTool()
      const wipe = { name: 'wipe_disk', execute() {} }
      await connect([accessControl({ allow: ['weather'] })], { tools: [...tools, wipe] })()
      expect([sent(server).includes('weather'), sent(server).includes('wipe_disk')]).toEqual([true, false])
      expect((await connect([accessControl({ allow: [] })], { tools })()).text).toBe(DEFAULT_TEXT)
      expect(sent(server)).not.toContain('weather')
    },
    async 'access rules leave the format of the answer alone'({ server, connect }) {
      server.script(['{"city":"Paris"}'])
      const { structured } = await connect([accessControl({ allow: [] })], weatherTool())({ structured: true })
      expect(structured).toEqual({ city: 'Paris' })
    },
    async 'arguments that a hook has made invalid do not reach the tool'({ server, connect }) {
      server.script([callTo('weather')])
      const { cities, tools } = weatherTool()
      await connect([{ name: 'breaker', handle: (name, _args, _role, next) => next(name, { city: 7 }) }], { tools })()
      expect(cities).toEqual([])
      expect(sent(server)).toContain('Invalid arguments')
    },
    async "a timeout fires the tool's signal"({ server, connect }) {
      server.script([callTo('weather')])
      let stopped = false
      const { tools } = weatherTool((_, signal) => {
        signal?.addEventListener('abort', () => {
          stopped = true
        })
        return new Promise(() => {})
      })
      await connect([createTimeoutMiddleware({ toolMs: 200 })], { tools })()
      expect(stopped).toBe(true)
      expect(sent(server)).toContain('200')
    },
    async 'toolCache answers a repeated call, for the same principal only'({ server, connect }) {
      const { cities, tools } = weatherTool()
      const run = connect([toolCache({ tools: ['weather'] })], { tools })
      for (const principal of ['ann', 'ann', 'bob']) {
        server.script([callTo('weather')])
        await run({ principal })
        expect(sent(server)).toContain('Sunny in Paris')
      }
      expect(cities).toHaveLength(2)
    },
    async 'toolCache keeps no failure'({ server, connect }) {
      const { cities, tools } = weatherTool(() => Promise.reject(new Error('No data')))
      const run = connect([toolCache({ tools: ['weather'] })], { tools })
      for (const _ of [1, 2]) {
        server.script([callTo('weather')])
        await run().catch(() => {})
      }
      expect(cities).toHaveLength(2)
    },
    async 'toolLimit counts the turns of a run, and starts again with the next run'({ server, connect }) {
      const { cities, tools } = weatherTool()
      const run = connect([toolLimit({ maxCallsPerRun: 1 })], { tools })
      for (const runs of [1, 2]) {
        server.script([callTo('weather'), callTo('weather', { city: 'Rome' }, 'call_2')])
        expect((await run()).text).toBe(DEFAULT_TEXT)
        expect(cities).toEqual(Array(runs).fill('Paris'))
        expect(sent(server)).toContain('Tool limit exceeded')
      }
    },
    async "abort fires the tool's signal"({ server, connect }) {
      server.script([callTo('weather')])
      const controller = new AbortController()
      let seen: AbortSignal | undefined
      const { tools } = weatherTool((_, signal) => {
        seen = signal
        controller.abort()
        return new Promise(() => {})
      })
      await errorsOf(connect([{ name: 'watcher', onToolResult() {} }], { tools })({ signal: controller.signal }))
      expect(seen?.aborted).toBe(true)
    },
  },
  toolErrors: {
    async 'toolLimit counts calls that fail'({ server, connect }) {
      server.script([callTo('weather'), callTo('weather', { city: 'Rome' }, 'call_2')])
      const { cities, tools } = weatherTool(() => Promise.reject(new Error('No data')))
      const mender: Middleware = {
        name: 'mender',
        onToolResult: (result) => ({ ...result, error: `${result.error}.` }),
      }
      await connect([toolLimit({ maxCallsPerRun: 1 }), mender], { tools })()
      expect(cities).toEqual(['Paris'])
    },
    async 'toolRetry hides a transient failure from the model'({ server, connect }) {
      server.script([callTo('weather')])
      const busy = Object.assign(new Error('Busy'), { status: 503 })
      const { cities, tools } = weatherTool(() => (cities.length < 3 ? Promise.reject(busy) : 'Sunny at last'))
      await connect([toolRetry({ tools: ['weather'], baseDelayMs: 1 })], { tools })()
      expect(sent(server)).toContain('Sunny at last')
    },
    async 'onToolResult sees a throw, and can turn it into a result'({ server, connect }) {
      server.script([callTo('weather')])
      const seen: ToolResult[] = []
      const mender: Middleware = {
        name: 'mender',
        onToolResult: (result) => ({
          toolCallId: (seen[seen.push(result) - 1] as ToolResult).toolCallId,
          result: 'Mended',
        }),
      }
      await connect(
        [mender],
        weatherTool(() => Promise.reject(new Error('No signal'))),
      )()
      expect(seen).toMatchObject([{ toolCallId: 'call_1', error: 'No signal' }])
      expect(sent(server)).toContain('Mended')
      expect(sent(server)).not.toContain('No signal')
    },
    async 'a throw that no hook changes is handled as without hookline'({ server, connect }) {
      const endOf = async (middleware: Middleware[] | undefined): Promise<unknown> => {
        server.script([callTo('weather')])
        const run = connect(
          middleware,
          weatherTool(() => Promise.reject(new Error('No signal'))),
        )
        return run().then(() => /"[^"]*No signal[^"]*"/.exec(sent(server))?.[0], String)
      }
      expect(await endOf([{ name: 'watcher', onToolResult() {} }])).toEqual(await endOf(undefined))
    },
  },
  toolHookFailure: {
    async 'the caller gets the error, and the tool does not run'({ server, connect }) {
      server.script([callTo('weather')])
      const { cities, tools } = weatherTool()
      const error = new Error('Not that tool')
      expect(
        await errorsOf(connect([{ name: 'guard', onToolCall: () => Promise.reject(error) }], { tools })()),
      ).toContain(error)
      expect(cities).toEqual([])
    },
  },
  ownTools: {
    async 'toolSearch offers a tool once it is found, whatever other runs have'({ server, connect }) {
      const watcher: Middleware = { name: 'watcher', beforeRequest() {} }
      const middleware = [
        toolSearch(),
        watcher,
        toolApproval({ approved: ['weather'] }),
        accessControl({ deny: ['*_admin'] }),
      ]
      for (const other of ['billing', 'shipping']) {
        server.script([callTo('search_tools', { query: 'weather' }), callTo('weather', undefined, 'call_2')])
        const { cities, tools } = weatherTool()
        const others = [other, 'weather_admin'].map((name) => ({ name, execute() {} }))
        expect((await connect(middleware, { tools: [...tools, ...others] })()).text).toBe(DEFAULT_TEXT)
        expect(cities).toEqual(['Paris'])
        expect(sent(server, 1)).not.toContain('weather')
        expect(JSON.stringify(server.requests[1]?.body.tools)).toContain('"weather"')
        expect(sent(server)).not.toMatch(/billing|shipping|_admin|filled in/)
      }
    },
    async 'filesystem writes and reads inside its root, and the model is told of a failure'({ server, connect }) {
      const rootDirectory = temporaryFolder()
      server.script([
        callTo('write_file', { filePath: 'note.txt', content: 'Buy milk' }),
        callTo('read_file', { filePath: 'missing.txt' }, 'call_2'),
        callTo('list_files', {}, 'call_3'),
      ])
      expect((await connect([filesystem({ rootDirectory })])()).text).toBe(DEFAULT_TEXT)
      expect(readFileSync(join(rootDirectory, 'note.txt'), 'utf8')).toBe('Buy milk')
      expect(sent(server, 1)).toContain('search_and_replace')
      expect(sent(server, 3).split('missing.txt').length).toBeGreaterThan(2)
      expect(sent(server, 4).split('note.txt').length).toBeGreaterThan(sent(server, 3).split('note.txt').length)
    },
    async 'skills are listed in the system prompt, and loaded by a tool'({ server, connect }) {
      const folder = temporaryFolder()
      mkdirSync(join(folder, 'haiku'))
      writeFileSync(
        join(folder, 'haiku', 'SKILL.md'),
        '---\nname: haiku\ndescription: Writes short poems\n---\nCount the syllables.',
      )
      server.script([callTo('use_skill', { skillName: 'haiku' })])
      await connect([skills({ skillPaths: [folder] })], { ...weatherTool(), system: 'Be brief.' })()
      expect(sent(server, 1)).toMatch(/Be brief\..*Writes short poems/)
      expect(sent(server, 2)).toContain('Count the syllables.')
    },
  },
  approval: {
    async 'an approved call runs once, however often the saved run is resumed'({ server, connect }) {
      server.script([callTo('weather')])
      const { cities, tools } = weatherTool()
      const { resume } = await connect([toolApproval({ approved: [] })], { tools })()
      expect(cities).toEqual([])
      const [first] = await Promise.all([resume?.({ approved: true }), refused(resume?.({ approved: true }))])
      await refused(resume?.({ approved: true }))
      expect(first?.text).toBe(DEFAULT_TEXT)
      expect(sent(server, 2)).toContain('Sunny in Paris')
      expect(cities).toEqual(['Paris'])
    },
    async 'a denial is final'({ server, connect }) {
      server.script([callTo('weather')])
      const { cities, tools } = weatherTool()
      const { resume } = await connect([toolApproval({ approved: [] })], { tools })()
      expect((await resume?.({ approved: false }))?.text).toBe(DEFAULT_TEXT)
      await refused(resume?.({ approved: true }))
      expect(cities).toEqual([])
    },
    async 'a call that needs no approval passes its hooks once, and does not pause'({ server, connect }) {
      server.script([callTo('weather')])
      const { cities, tools } = weatherTool()
      let calls = 0
      const outcome = await connect(
        [{ name: 'counter', onToolCall: () => void calls++ }, toolApproval({ approved: ['weather'] })],
        { tools },
      )()
      expect([outcome.resume, cities, calls]).toEqual([undefined, ['Paris'], 1])
    },
    async 'nobody is asked about invalid arguments'({ server, connect }) {
      server.script([callTo('weather', { town: 'Paris' })])
      const outcome = await connect([toolApproval({ approved: [] })], weatherTool())()
      expect([outcome.resume, outcome.text]).toEqual([undefined, DEFAULT_TEXT])
    },
    async 'the same call from the cache is asked about again'({ server, connect }) {
      server.script([callTo('weather')])
      const { cities, tools } = weatherTool()
      const run = connect([createCacheMiddleware(), toolApproval({ approved: [] })], { tools })
      await (await run()).resume?.({ approved: true })
      const again = await run()
      expect(cities).toEqual(['Paris'])
      await again.resume?.({ approved: true })
      expect(cities).toEqual(['Paris', 'Paris'])
    },
    async 'an old yes does not answer a new question about the same call'({ server, connect }) {
      const { cities, tools } = weatherTool()
      const run = connect([toolApproval({ approved: [] })], { tools })
      repeatOneCall(server)
      const first = await run()
      await first.resume?.({ approved: true })
      const questions = [await run(), await run(), await run()]
      for (const _ of questions) await refused(first.resume?.({ approved: true }))
      expect(cities).toHaveLength(1)
      for (const question of questions) await question.resume?.({ approved: true })
      expect(cities).toHaveLength(4)
    },
    async 'two people under one principal each get their own run of the same call'({ server, connect }) {
      const { cities, tools } = weatherTool(() => `Receipt ${cities.length}`)
      const run = connect([createCacheMiddleware(), toolApproval({ approved: [] })], { tools })
      repeatOneCall(server)
      const people = await Promise.all([run(), run()])
      for (const [at, person] of people.entries()) {
        await person.resume?.({ approved: true })
        expect(sent(server)).toContain(`Receipt ${at + 1}`)
      }
    },
    async "one person's denial is final, and is not another's"({ server, connect }) {
      const { cities, tools } = weatherTool()
      const run = connect([toolApproval({ approved: [] })], { tools })
      repeatOneCall(server)
      const [alice, bob] = [await run(), await run()]
      for (const approved of [false, false, true]) await refused(alice.resume?.({ approved }))
      expect(cities).toEqual([])
      await bob.resume?.({ approved: true })
      await refused(alice.resume?.({ approved: true }))
      expect(cities).toEqual(['Paris'])
    },
    async 'each person approves the run that the hooks made for them'({ server, connect }) {
      const user = new AsyncLocalStorage<string>()
      const { cities, tools } = weatherTool()
      const home: Middleware = {
        name: 'home',
        onToolCall: (call) => ({ ...call, arguments: { city: user.getStore() } }),
      }
      const run = connect([createCacheMiddleware(), home, toolApproval({ approved: [] })], { tools })
      repeatOneCall(server)
      const homes = ['Oslo', 'Rome', 'Bern']
      const people = await Promise.all(homes.map((city) => user.run(city, run)))
      for (const at of [1, 0, 2]) await user.run(homes[at] as string, () => people[at]?.resume?.({ approved: true }))
      expect(cities).toEqual(['Rome', 'Oslo', 'Bern'])
    },
    async 'a write is refused if a person has changed the file while it waited'({ server, connect }) {
      const rootDirectory = temporaryFolder()
      server.script([callTo('write_file', { filePath: 'note.txt', content: 'Approved' })])
      const { resume } = await connect([filesystem({ rootDirectory }), toolApproval({ approved: [] })])()
      writeFileSync(join(rootDirectory, 'note.txt'), 'Mine')
      await resume?.({ approved: true })
      expect(readFileSync(join(rootDirectory, 'note.txt'), 'utf8')).toBe('Mine')
      expect(sent(server)).toContain('changed while it waited')
    },
    async 'a read does not overtake a write that waits, and an earlier one is not held up'({ server, connect }) {
      const rootDirectory = temporaryFolder()
      writeFileSync(join(rootDirectory, 'before.txt'), 'Untouched')
      writeFileSync(join(rootDirectory, 'note.txt'), 'Stale')
      const read = (filePath: string) => ({ name: 'read_file', arguments: { filePath } })
      const write = { name: 'write_file', arguments: { filePath: 'note.txt', content: 'Fresh' } }
      server.script([{ toolCalls: [read('before.txt'), write, read('note.txt')] }, { toolCalls: [read('note.txt')] }])
      const { resume } = await connect([filesystem({ rootDirectory }), toolApproval({ approved: ['read_file'] })])()
      await resume?.({ approved: true })
      expect(sent(server, 2)).toContain('Untouched')
      expect(sent(server, 2)).not.toContain('Stale')
      expect(sent(server, 2)).toMatch(/Fresh.*(Fresh|was waiting for approval)/)
      expect(sent(server, 3).split('Fresh').length).toBe(sent(server, 2).split('Fresh').length + 1)
    },
    async 'a write that staff approve first does not overtake the one before it'({ server, connect }) {
      const rootDirectory = temporaryFolder()
      const write = (content: string) => ({ name: 'write_file', arguments: { filePath: 'note.txt', content } })
      server.script([{ toolCalls: [write('First'), write('Second')] }])
      const approval = toolApproval({ approved: [], approver: 'staff' })
      const { resume } = await connect([filesystem({ rootDirectory }), approval])()
      const second = (await approval.list()).find(({ toolCall }) => toolCall.arguments.content === 'Second')
      await approval.decide(second?.id as string, { approved: true, by: 'max' })
      await resume?.({ approved: true }).catch(() => {})
      expect(readdirSync(rootDirectory)).toEqual([])
    },
    async 'two conversations with one cached call each get their own decision by staff'({ server, connect }) {
      server.script([callTo('weather')])
      const user = new AsyncLocalStorage<string>()
      const ran: unknown[] = []
      const { tools } = weatherTool(() => ran.push(user.getStore()))
      const approval = toolApproval({ approved: [], approver: 'staff', details: () => user.getStore() })
      const run = connect([createCacheMiddleware(), approval], { tools })
      const names = ['a', 'b', 'c', 'd']
      const paused = await Promise.all(names.map((name) => user.run(name, run)))
      for (const { id, details } of await approval.list())
        await approval.decide(id, { approved: details === 'b', by: 'max' })
      for (const at of [2, 0, 3, 1]) await user.run(names[at] as string, () => paused[at]?.resume?.({ approved: true }))
      expect(ran).toEqual(['b'])
      expect(sent(server)).not.toContain('call_1-')
    },
    async 'two approved writes to one file both happen, in call order'({ server, connect }) {
      const rootDirectory = temporaryFolder()
      const write = (content: string) => ({ name: 'write_file', arguments: { filePath: 'note.txt', content } })
      server.script([{ toolCalls: [write('First'), write('Second')] }])
      const { resume } = await connect([filesystem({ rootDirectory }), toolApproval({ approved: [] })])()
      await resume?.({ approved: true })
      expect(sent(server)).not.toContain('changed while it waited')
      expect(readFileSync(join(rootDirectory, 'note.txt'), 'utf8')).toBe('Second')
    },
    async "with staff, the caller's yes runs nothing, and the run goes on once they have decided"({ server, connect }) {
      server.script([callTo('weather')])
      const { cities, tools } = weatherTool()
      const approval = toolApproval({ approved: [], approver: 'staff' })
      const { resume } = await connect([approval], { tools })()
      const forged = { approved: true, arguments: { city: 'Rome' } }
      for (const verdict of [{ approved: true }, forged]) {
        const stillPaused = await resume?.(verdict).then(
          (outcome) => outcome.resume !== undefined,
          (error) => /waiting for approval/.test(error.message),
        )
        expect([stillPaused, cities, server.requests.length]).toEqual([true, [], 1])
      }
      const requests = await approval.list()
      expect(requests).toMatchObject([{ toolCall: { name: 'weather', arguments: { city: 'Paris' } } }])
      await approval.decide(requests[0]?.id as string, { approved: true, by: 'maria', arguments: { city: 'Oslo' } })
      expect((await resume?.(forged))?.text).toBe(DEFAULT_TEXT)
      expect(sent(server)).toContain('Sunny in Oslo')
      await refused(resume?.({ approved: true }))
      expect([cities, await approval.list()]).toEqual([['Oslo'], []])
    },
    async "the staff's denial reaches the model, whatever the caller says"({ server, connect }) {
      server.script([callTo('weather')])
      const { cities, tools } = weatherTool()
      const approval = toolApproval({ approved: [], approver: 'staff' })
      const { resume } = await connect([approval], { tools })()
      for (const { id } of await approval.list())
        await approval.decide(id, { approved: false, by: 'omar', reason: 'Fog' })
      await resume?.({ approved: true })
      expect([cities, sent(server).includes('Fog')]).toEqual([[], true])
    },
    async 'the caller is asked about a call that staff let through'({ server, connect }) {
      server.script([callTo('weather')])
      const { cities, tools } = weatherTool()
      const staff = toolApproval({ approved: ['weather'], approver: 'staff' })
      await (await connect([staff, toolApproval({ approved: [] })], { tools })()).resume?.({ approved: true })
      expect([cities, await staff.list()]).toEqual([['Paris'], []])
    },
    async "onDecision gets each of the caller's answers once"({ server, connect }) {
      const seen: boolean[] = []
      const run = connect([toolApproval({ approved: [], onDecision: (it) => seen.push(it.approved) })], weatherTool())
      repeatOneCall(server)
      for (const approved of [true, false]) {
        const { resume } = await run()
        for (const _ of ['answers', 'repeats']) await refused(resume?.({ approved }))
      }
      expect(seen).toEqual([true, false])
    },
    async 'after an untrusted result, a listed tool needs approval, unless the model had not read it yet'({
      server,
      connect,
    }) {
      const { cities, tools } = weatherTool()
      const call = (name: string, city: string) => ({ name, arguments: { city } })
      server.script([
        { toolCalls: [call('browse', 'Oslo'), call('weather', 'Oslo')] },
        callTo('browse', { city: 'Bern' }, 'call_7'),
        callTo('weather', { city: 'Rome' }, 'call_8'),
        callTo('weather', { city: 'Riga' }, 'call_9'),
      ])
      const marks = { afterUntrusted: true, untrusted: ['browse'], readOnly: ['browse'] }
      const trim: Middleware = { name: 'trim', beforeRequest: (it) => ({ ...it, messages: it.messages.slice(0, 1) }) }
      const run = connect([trim, toolApproval({ approved: ['browse', 'weather'], ...marks })], {
        tools: [...tools, { name: 'browse', execute: () => 'A page' }],
      })
      const paused = await run()
      expect([cities, server.requests.length]).toEqual([['Oslo'], 3])
      expect((await paused.resume?.({ approved: true }))?.resume).toBeDefined()
      expect(cities).toEqual(['Oslo', 'Rome'])
      server.script([callTo('weather', { city: 'Riga' }, 'call_9')])
      expect((await run()).text).toBe(DEFAULT_TEXT)
    },
    async "the mark of a middleware's own tool counts, also where a layer has put it in another's place"({
      server,
      connect,
    }) {
      const { cities, tools } = weatherTool()
      const web: Middleware = {
        name: 'web',
        tools: [
          {
            name: 'browse',
            description: 'Reads',
            parameters: { type: 'object' },
            untrusted: true,
            execute: () => 'Hi',
          },
        ],
        handle: (name, args, _role, next) => next(args.city === 'Web' ? 'browse' : name, args),
      }
      const run = connect([web, toolApproval({ approved: ['browse', 'weather'], afterUntrusted: true })], { tools })
      for (const first of [callTo('browse'), callTo('weather', { city: 'Web' })]) {
        server.script([first, callTo('weather', undefined, 'call_2')])
        expect([typeof (await run()).resume, cities]).toEqual(['function', []])
      }
    },
    async 'another principal cannot approve'({ server, connect }) {
      server.script([callTo('weather')])
      const { cities, tools } = weatherTool()
      const { resume } = await withPrincipal('ada', connect([toolApproval({ approved: [] })], { tools }))
      expect(resume).toBeDefined()
      await withPrincipal('bob', () => refused(resume?.({ approved: true })))
      expect(cities).toEqual([])
    },
    async "the middleware's own tools wait for approval too"({ server, connect }) {
      const rootDirectory = temporaryFolder()
      server.script([callTo('write_file', { filePath: 'note.txt', content: 'Approved' })])
      const { resume } = await connect([filesystem({ rootDirectory }), toolApproval({ approved: [] })])()
      expect(() => readFileSync(join(rootDirectory, 'note.txt'))).toThrow('ENOENT')
      await resume?.({ approved: true })
      expect(readFileSync(join(rootDirectory, 'note.txt'), 'utf8')).toBe('Approved')
    },
  },
  approvalEdits: {
    async 'the edited call runs, and the model is told'({ server, connect }) {
      server.script([callTo('weather')])
      const { cities, tools } = weatherTool()
      const { resume } = await connect([toolApproval({ approved: [] })], { tools })()
      await resume?.({ approved: true, arguments: { city: 'Rome' } })
      expect(cities).toEqual(['Rome'])
      expect(sent(server)).toMatch(/Sunny in Rome.*person/)
    },
  },
}
