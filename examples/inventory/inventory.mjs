import { text } from 'node:stream/consumers'
import { defineToolset } from 'hookline'
import { z } from 'zod'

const stock = new Map()

function stockOf(sku, call) {
  if (!stock.has(sku)) throw call.error('unknownItem', { sku })
  return stock.get(sku)
}

const errors = { unknownItem: z.object({ sku: z.string() }) }

export const inventory = defineToolset({
  name: 'inventory',
  commands: {
    show: {
      description: 'How many of an item are in stock',
      parameters: z.object({ sku: z.string() }),
      result: z.int(),
      errors,
      execute: ({ sku }, call) => stockOf(sku, call),
    },
    adjust: {
      description: 'Changes the stock of an item, and gives the new stock',
      parameters: z.object({ sku: z.string(), by: z.int().default(1) }),
      result: z.int(),
      errors,
      execute: ({ sku, by }, call) => stock.set(sku, stockOf(sku, call) + by).get(sku),
    },
    import: {
      description: 'Reads lines of "sku,count,price", and gives how many it took',
      parameters: z.object({}),
      result: z.int(),
      stdin: true,
      outputs: ['stdout', 'stderr'],
      async execute({ stdin }, call) {
        const [stdout, stderr] = [call.stdout.getWriter(), call.stderr.getWriter()]
        let taken = 0
        for (const [at, line] of (await text(stdin)).trim().split(/\r?\n/).entries()) {
          const [, sku, count, price] = /^(\w+),(\d+),([\d.]+)$/.exec(line) ?? []
          if (sku === undefined) {
            await stderr.write(`skipped line ${at + 1}\n`)
            continue
          }
          stock.set(sku, Number(count))
          await stdout.write(`imported ${count} ${sku} at $${price}\n`)
          taken++
        }
        return taken
      },
    },
  },
})
