import { defineUniversalMiddleware, ToolError } from 'hookline'
import { z } from 'zod'
import { inventory } from './inventory.mjs'

/** Works on whole lines, because a chunk can end in the middle of a price. */
async function* hidePrices(bytes) {
  const hide = (text) => text.replace(/\$[\d.]+/g, '[price]')
  let rest = ''
  for await (const text of bytes.pipeThrough(new TextDecoderStream())) {
    const end = text.lastIndexOf('\n') + 1
    if (end > 0) yield hide(rest + text.slice(0, end))
    rest = end > 0 ? text.slice(end) : rest + text
  }
  yield hide(rest)
}

export const policy = inventory.middleware({
  name: 'inventory-policy',
  version: '1.0.0',
  summary: 'Caps stock adjustments, and hides purchase prices',
  parameters: z.object({ maxAdjust: z.int() }),
  commands: {
    adjust(args, ctx) {
      if (Math.abs(args.by) > ctx.parameters.maxAdjust) throw ToolError.constraintViolation('adjustment too large')
      return ctx.underlying.adjust.forward(args)
    },
    async import(args, ctx) {
      const running = ctx.underlying.import.start(args)
      const stdout = ctx.stdout.getWriter()
      for await (const text of hidePrices(running.stdout)) await stdout.write(text)
      return running.wait()
    },
  },
})

export const audit = defineUniversalMiddleware({
  name: 'audit',
  version: '1.0.0',
  summary: 'Records every tool call',
  parameters: z.object({ channel: z.string().default('audit') }),
  handle(ctx) {
    console.log(`[${ctx.parameters.channel}] ${ctx.principal}: ${ctx.toolName} ${ctx.commandPath.join(' ')}`)
    return ctx.next(ctx.input)
  },
})
