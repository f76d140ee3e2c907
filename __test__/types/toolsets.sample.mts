// Compiled by types.test.ts. Each line after `@ts-expect-error` must fail to compile, and nothing else may.
import {
  Agent,
  accessControl,
  defineToolset,
  defineUniversalMiddleware,
  loadManifest,
  type Middleware,
  ToolBridge,
} from 'hookline'
import { pythonTool } from 'hookline/monty'
import { scriptedProvider } from 'hookline/testing'
import * as v from 'valibot'
import { z } from 'zod'

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false
declare function typeOf<Actual>(value: Actual): { is<Expected>(same: Same<Actual, Expected>): void }

const inventory = defineToolset({
  name: 'inventory',
  commands: {
    adjust: {
      description: '',
      parameters: z.object({ sku: z.string(), by: z.number().default(1) }),
      result: z.number(),
      errors: { unknownItem: z.object({ sku: z.string() }) },
      execute(args, call) {
        typeOf(args).is<{ sku: string; by: number }>(true)
        // @ts-expect-error: the command declares no outputs
        call.stdout
        // @ts-expect-error: no such error
        call.error('other', { sku: '' })
        // @ts-expect-error: a wrong payload
        call.error('unknownItem', { sku: 1 })
        if (args.sku === '') throw call.error('unknownItem', { sku: args.sku })
        return args.by
      },
    },
    import: {
      description: '',
      parameters: v.object({ dryRun: v.optional(v.boolean(), false) }),
      stdin: true,
      outputs: ['stdout'],
      async execute(args, call) {
        typeOf(args.dryRun).is<boolean>(true)
        await args.stdin.pipeTo(call.stdout)
        // @ts-expect-error: only stdout is declared
        call.stderr
        return { lines: 1 }
      },
    },
    count: { description: '', parameters: { type: 'object' }, execute: () => 7 },
  },
})

defineToolset({
  name: 'wrong',
  commands: {
    // @ts-expect-error: the result is declared as a number
    result: { description: '', parameters: z.object({}), result: z.number(), execute: () => 'text' },
    // @ts-expect-error: no such output
    output: { description: '', parameters: z.object({}), outputs: ['stdlog'] },
  },
})

const policy = inventory.middleware({
  name: 'policy',
  parameters: z.object({ maxAdjust: z.number() }),
  commands: {
    async adjust(args, ctx) {
      typeOf(args).is<{ sku: string; by: number }>(true)
      typeOf(ctx.parameters).is<{ maxAdjust: number }>(true)
      typeOf(await ctx.underlying.adjust.call({ sku: 'a' })).is<number>(true)
      // Without a declared result, it is that of `execute`.
      typeOf(await ctx.underlying.import.call()).is<{ lines: number }>(true)
      typeOf(await ctx.underlying.count.call()).is<number>(true)
      // @ts-expect-error: a command of another toolset
      ctx.underlying.show
      // @ts-expect-error: `forward` takes complete arguments
      ctx.underlying.adjust.forward({ sku: 'a' })
      // @ts-expect-error: `sku` has no default
      ctx.underlying.adjust.call({ by: 2 })
      // @ts-expect-error: a wrong argument
      ctx.underlying.adjust.forward({ ...args, by: '2' })
      // @ts-expect-error: the command declares no outputs
      ctx.stdout
      return ctx.underlying.adjust.forward(args)
    },
    async import(args, ctx) {
      const running = ctx.underlying.import.start(args)
      await running.stdout.pipeThrough(new TextDecoderStream()).pipeTo(ctx.stdout)
      return running.wait()
    },
  },
})

// @ts-expect-error: no such command
inventory.middleware({ name: 'a', commands: { remove: () => 1 } })
// @ts-expect-error: a wrong result
inventory.middleware({ name: 'a', commands: { adjust: () => 'text' } })
// @ts-expect-error: no result
inventory.middleware({ name: 'a', commands: { adjust() {} } })

typeOf(policy({ maxAdjust: 1 })).is<Middleware>(true)
// @ts-expect-error: the parameters are required
policy()
// @ts-expect-error: a wrong parameter
policy({ maxAdjust: '1' })

const inventoryV2 = defineToolset({
  name: 'inventory',
  commands: {
    show: { description: '', parameters: z.object({ id: z.string() }), result: z.string() },
    reset: { description: '', parameters: z.object({}) },
  },
})
const compat = inventoryV2.adapter(inventory, {
  name: 'compat',
  commands: {
    show: async ({ id }, ctx) => String(await ctx.underlying.adjust.call({ sku: id, by: 0 })),
    // @ts-expect-error: `show` is presented, and not beneath
    reset: (_args, ctx) => ctx.underlying.show,
  },
})
// @ts-expect-error: an adapter handles every command
inventoryV2.adapter(inventory, { name: 'a', commands: { show: () => '' } })
// @ts-expect-error: it takes no parameters
compat({ any: 1 })

const audit = defineUniversalMiddleware({
  name: 'audit',
  parameters: z.object({ deny: z.boolean().default(false) }),
  handle(ctx) {
    typeOf(ctx.parameters).is<{ deny: boolean }>(true)
    return ctx.next(ctx.input)
  },
})

const bridge = new ToolBridge({ tools: [inventory], middleware: [audit(), compat()] })
// @ts-expect-error: a definition must be called first
bridge.use(audit)
// @ts-expect-error: no such role
bridge.call('a', {}, { role: 'admin' })
new Agent({ provider: scriptedProvider([]), tools: [inventory, ...bridge.tools, pythonTool(bridge)] })
loadManifest('a.yaml', { tools: [inventory], middleware: [policy, compat, audit, accessControl({ deny: [] })] })

declare const error: unknown
if (inventory.isError(error, 'unknownItem')) typeOf(error.payload).is<{ sku: string }>(true)
// @ts-expect-error: no such error
inventory.isError(error, 'other')
