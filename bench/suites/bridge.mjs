// A bridge call beside koa-compose with the same validation, the memory of a long output, and loading a manifest.

import { execFileSync } from 'node:child_process'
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

const [TOTAL_BYTES, CHUNK_BYTES] = [1e9, 64_000]
const rewriting = () =>
  new TransformStream({ transform: (chunk, out) => out.enqueue(Buffer.from(chunk).fill('b', 0, 100)) })

async function produce(stream) {
  const writer = stream.getWriter()
  for (let sent = 0; sent < TOTAL_BYTES; sent += CHUNK_BYTES) await writer.write(Buffer.alloc(CHUNK_BYTES, 'a'))
  await writer.close()
}

const FLOWS = {
  bridge() {
    const execute = (_args, call) => produce(call.stdout)
    const dump = { description: '', parameters: z.object({}), outputs: ['stdout'], execute }
    const job = defineToolset({ name: 'job', commands: { dump } })
    const rewrite = job.middleware({
      name: 'rewrite',
      commands: {
        async dump(args, ctx) {
          const running = ctx.underlying.dump.start(args)
          await running.stdout.pipeThrough(rewriting()).pipeTo(ctx.stdout)
          return running.wait()
        },
      },
    })
    return new ToolBridge({ tools: [job], middleware: [rewrite()] }).start('job_dump').stdout
  },
  // The same writer, rewriting and reader with no bridge: what the chunks that await collection cost by themselves.
  bare() {
    const { readable, writable } = rewriting()
    produce(writable)
    return readable
  },
}

/** The peak growth of the resident set, in MB. Each flow has a process of its own, with no memory to spare. */
async function growthOf(flow) {
  globalThis.gc()
  const before = process.memoryUsage.rss()
  let [peak, read] = [before, 0]
  for await (const chunk of FLOWS[flow]()) {
    if (chunk[0] !== 98) throw new Error('A chunk was not rewritten')
    read += chunk.length
    if (read % (5 * CHUNK_BYTES) === 0) await sleep(1)
    peak = Math.max(peak, process.memoryUsage.rss())
  }
  if (read !== TOTAL_BYTES) throw new Error(`${read} bytes arrived`)
  return Math.round((peak - before) / MB)
}

if (process.argv[2] !== undefined) {
  console.log(String(await growthOf(process.argv[2])))
  process.exit()
}
const [growth, bareGrowth] = Object.keys(FLOWS).map((flow) =>
  Number(execFileSync(process.execPath, ['--expose-gc', process.argv[1], flow])),
)
note(
  '1 GB through a rewriting layer to a slow reader',
  `${growth} MB of growth (under 64 MB: ${growth < 64 ? 'met' : 'MISSED'})`,
)
note('the same through a bare TransformStream', `${bareGrowth} MB of growth`)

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
