// A bridge call beside koa-compose with the same validation, the memory of a long output, and loading a manifest.

import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { accessControl, defineTool, defineToolset, loadManifest, ToolBridge } from 'hookline'
import { runPython } from 'hookline/monty'
import compose from 'koa-compose'
import { z } from 'zod'
import { compare, formatMicros, measure, note } from '../measure.mjs'

const MB = 1e6
const ten = (make) => Array.from({ length: 10 }, make)

// First, while the process has no memory to spare from other work.
{
  const [total, size] = [1e9, 64_000]
  const job = defineToolset({
    name: 'job',
    commands: {
      dump: {
        description: '',
        parameters: z.object({}),
        outputs: ['stdout'],
        async execute(_args, call) {
          const writer = call.stdout.getWriter()
          for (let sent = 0; sent < total; sent += size) await writer.write(Buffer.alloc(size, 'a'))
        },
      },
    },
  })
  const transform = (chunk, out) => out.enqueue(Buffer.from(chunk).fill('b', 0, 100))
  const rewrite = job.middleware({
    name: 'rewrite',
    commands: {
      async dump(args, ctx) {
        const running = ctx.underlying.dump.start(args)
        await running.stdout.pipeThrough(new TransformStream({ transform })).pipeTo(ctx.stdout)
        return running.wait()
      },
    },
  })
  globalThis.gc()
  const [before, start] = [process.memoryUsage.rss(), performance.now()]
  let [peak, read] = [before, 0]
  const running = new ToolBridge({ tools: [job], middleware: [rewrite()] }).start('job_dump')
  for await (const chunk of running.stdout) {
    if (chunk[0] !== 98) throw new Error('A chunk was not rewritten')
    read += chunk.length
    if (read % (5 * size) === 0) await sleep(1)
    peak = Math.max(peak, process.memoryUsage.rss())
  }
  await running.wait()
  const [growth, seconds] = [(peak - before) / MB, (performance.now() - start) / 1000]
  note(
    `${read / 1e9} GB through a rewriting layer to a slow reader`,
    `${growth.toFixed(0)} MB of growth in ${seconds.toFixed(1)} s (under 64 MB: ${growth < 64 ? 'met' : 'MISSED'})`,
  )
}

const item = z.object({ sku: z.string(), by: z.number().int() })
const INPUTS = {
  '2 arguments': [item, { sku: 'bolt', by: 3 }],
  '100 items': [
    z.object({ items: z.array(item) }),
    { items: Array.from({ length: 100 }, (_, by) => ({ sku: `s${by}`, by })) },
  ],
}
const STYLES = {
  plain: [() => (name, args, _role, next) => next(name, args), () => (_context, next) => next()],
  async: [
    () => async (name, args, _role, next) => await next(name, args),
    () => async (_context, next) => await next(),
  ],
}
const execute = async (args) => args

/** `times` is 2 for a chain that, like the bridge, does not trust its layers to leave the arguments valid. */
function koaCall(parameters, layers, times) {
  const validate = (args) => {
    const result = parameters['~standard'].validate(args)
    if (result.issues) throw new Error('Invalid arguments')
    return result.value
  }
  const tools = new Map([['adjust', execute]])
  const run = compose([...layers, ({ name, args }) => tools.get(name)(times === 2 ? validate(args) : args)])
  return (name, args) => run({ name, args: validate(args) })
}

for (const [input, [parameters, args]] of Object.entries(INPUTS)) {
  for (const [style, [handle, koaLayer]] of Object.entries(STYLES)) {
    const bridge = new ToolBridge({
      tools: [defineTool({ name: 'adjust', description: '', parameters, execute })],
      middleware: ten(() => ({ name: 'pass', handle: handle() })),
    })
    for (const [peer, times] of [
      ['koa-compose, validating before and after the layers', 2],
      ['koa-compose, validating once', 1],
    ]) {
      const koa = koaCall(parameters, ten(koaLayer), times)
      await compare({
        work: `10 ${style} layers, ${input}`,
        ours: () => bridge.call('adjust', args),
        peers: { [peer]: () => koa('adjust', args) },
        target: 1,
      })
    }
  }
}

const inventory = defineToolset({
  name: 'inventory',
  commands: { adjust: { description: '', parameters: item, execute } },
})
const policy = inventory.middleware({
  name: 'policy',
  parameters: z.object({ max: z.number() }),
  commands: { adjust: (args, ctx) => ctx.underlying.adjust.forward(args) },
})
const calling = (middleware) => {
  const bridge = new ToolBridge({ tools: [inventory], middleware })
  return () => bridge.call('inventory_adjust', { sku: 'bolt', by: 3 })
}

const folder = mkdtempSync(join(tmpdir(), 'hookline-bench-'))
const loading = (name, lines) => {
  writeFileSync(join(folder, name), lines.join('\n'))
  return () => loadManifest(join(folder, name), { tools: [inventory], middleware: [policy] })
}
const agents = (count) => [
  'agents:',
  ...Array.from(
    { length: count },
    (_, at) => `  A${at}: { tools: { inventory: { middleware: [{ name: policy, parameters: { max: ${at} } }] } } }`,
  ),
]
const laughs = [
  'x-0: &l0 lol',
  ...Array.from({ length: 12 }, (_, at) => `x-${at + 1}: &l${at + 1} [${`*l${at}, `.repeat(9)}]`),
]
const refusing = loading('laughs.yaml', laughs)

const works = {
  'a command, no middleware': calling([]),
  'a command behind accessControl': calling([accessControl({ deny: ['file_*', '*_delete'] })]),
  'a command behind 10 typed layers': calling(ten(() => policy({ max: 1 }))),
  'load a manifest of 1 agent': loading('small.yaml', agents(1)),
  'load a manifest of 5,000 agents': loading('large.yaml', agents(5000)),
  'refuse a manifest whose aliases expand to 9^12 values': () => refusing().catch(() => {}),
  'start and end a Python script': () => runPython(new ToolBridge(), '1'),
}
for (const [work, run] of Object.entries(works)) note(work, formatMicros((await measure([run], { rounds: 3 }))[0]))
rmSync(folder, { recursive: true })
