import { readdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { addDemo, checkDemo, DEMO_ENTRIES } from '../support/demo.mjs'
import { startModelServer } from '../support/model-server.mjs'
import {
  ENGINE,
  lendDependencies,
  node,
  PLATFORM,
  packedProject,
  removeProject,
  SUBPATHS,
  writeFiles,
} from '../support/project.mjs'

let project: string

/** What an ES module prints as JSON. It has `require` too. */
async function evaluate(code: string): Promise<unknown> {
  const prelude = "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url)"
  writeFiles(project, { 'main.mjs': `${prelude}\nconsole.log(JSON.stringify(await (async () => { ${code} })()))` })
  return JSON.parse((await node(project, ['main.mjs'])).stdout)
}

function installTarball(): void {
  beforeAll(async () => {
    project = await packedProject()
    addDemo(project)
  }, 300_000)
  afterAll(() => removeProject(project))
}

describe('with nothing else installed', () => {
  installTarball()

  test('the tarball brings no dependency', () => {
    expect(readdirSync(join(project, 'node_modules')).filter((name) => !name.startsWith('.'))).toEqual(['hookline'])
  })

  test.each(DEMO_ENTRIES)('%s does its job and exits by itself', (entry) =>
    checkDemo(project, [process.execPath, entry]),
  )

  test('import and require give the very same objects', async () => {
    const same = await evaluate(`
      const [imported, required] = [await import('hookline'), require('hookline')]
      return Object.fromEntries(Object.keys({ ...imported, ...required }).map((name) => [name, imported[name] === required[name]]))`)
    expect(same).toMatchObject({ Agent: true, HooklineError: true })
    expect(Object.values(same as object)).not.toContain(false)
  })

  test("a subpath's errors are of the main entry's classes, however each was loaded", async () => {
    const verdicts = await evaluate(`
      const classes = [(await import('hookline')).HooklineError, require('hookline').HooklineError]
      const subpaths = [await import('hookline/testing'), require('hookline/testing')]
      const errors = await Promise.all(subpaths.map((each) => each.scriptedProvider([]).complete({ messages: [] }).catch((error) => error)))
      return errors.flatMap((error) => classes.map((each) => error instanceof each))`)
    expect(verdicts).toEqual([true, true, true, true])
  })

  test.skipIf(process.platform !== 'linux')('importing it starts no thread', async () => {
    const started = await evaluate(`
      const count = () => require('node:fs').readdirSync('/proc/self/task').length
      const before = count()
      require('hookline')
      return count() - before`)
    expect(started).toBe(0)
  })

  test('a subpath whose peer is missing names the peer', async () => {
    const message = await evaluate("return import('hookline/otel').catch((error) => error.message)")
    expect(message).toContain("'@opentelemetry/api'")
  })
})

describe('with the peers installed', () => {
  installTarball()
  beforeAll(() => lendDependencies(project))

  test.each(SUBPATHS)('%s has the same exports for import and require', async (subpath) => {
    const [imported, required] = (await evaluate(
      `return [await import('${subpath}'), require('${subpath}')].map((each) => Object.keys(each).sort())`,
    )) as string[][]
    expect(imported).not.toEqual([])
    expect(imported).toEqual(required)
  })

  test('the demo uses the endpoint and model that the OpenAI variables name', async () => {
    const replies = ['Paris', 'Tokyo'].flatMap((city) => [
      { toolCalls: [{ name: 'weather', arguments: { city } }] },
      `In ${city} it is sunny.`,
    ])
    const server = await startModelServer(replies)
    onTestFinished(() => server.close())
    await checkDemo(project, [process.execPath, 'demo.mjs'], { ...server.env, OPENAI_MODEL: 'chosen' })
    expect(server.requests.map(({ body }) => body.model)).toEqual(Array(4).fill('chosen'))
  })
})

describe('when the engine does not load', () => {
  installTarball()
  const loadError = () => evaluate("try { require('hookline') } catch ({ code, message }) { return { code, message } }")

  test("the error for a broken one has the system's own words", async () => {
    const path = join(project, 'node_modules/hookline/dist', ENGINE)
    writeFileSync(path, 'not a library')
    const reason = await evaluate(`try { require(${JSON.stringify(path)}) } catch (error) { return error.message }`)
    expect(await loadError()).toEqual({ code: 'NO_ENGINE', message: expect.stringContaining(reason as string) })
  })

  test('the error for a missing one names the platform, its package and how to build', async () => {
    rmSync(join(project, 'node_modules/hookline/dist', ENGINE))
    const advice = new RegExp(`engine for ${PLATFORM}.*Install hookline-${PLATFORM}.*Rust.*npm pack`, 's')
    expect(await loadError()).toEqual({ code: 'NO_ENGINE', message: expect.stringMatching(advice) })
  })
})
