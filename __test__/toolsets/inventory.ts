import { defineToolset } from 'hookline'
import { z } from 'zod'

/** A fresh toolset. `adjust` replaces fields of that command. */
export function makeInventory(adjust = {}) {
  const stock = { bolt: 10 }
  const stockOf = (sku, call) => stock[sku] ?? Promise.reject(call.error('unknownItem', { sku }))
  const errors = { unknownItem: z.object({ sku: z.string() }) }
  const inventory = defineToolset({
    name: 'inventory',
    commands: {
      get: {
        description: 'The stock of an item',
        parameters: z.object({ sku: z.string(), unit: z.string().default('pcs') }),
        result: z.string(),
        errors,
        execute: async ({ sku, unit }, call) => `${await stockOf(sku, call)} ${unit}`,
      },
      adjust: {
        description: 'Changes the stock',
        parameters: z.object({ sku: z.string(), by: z.number().default(1) }),
        result: z.number(),
        errors,
        async execute({ sku, by }, call) {
          stock[sku] = (await stockOf(sku, call)) + by
          return stock[sku]
        },
        ...adjust,
      },
    },
  })
  return { inventory, stock }
}
