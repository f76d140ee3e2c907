import { Agent, createMiddleware, type MiddlewareContext } from 'hookline'
import { scriptedProvider } from 'hookline/testing'

const metadata: Record<string, unknown> = { anything: new Date() }

const middleware = createMiddleware({
  name: 'free',
  beforeRequest(context) {
    context.metadata.started = Date.now()
    context.metadata = context.metadata satisfies Record<string, unknown>
    // @ts-expect-error a key that is not declared is unknown
    context.metadata.started satisfies number
  },
})

export const context: MiddlewareContext = { messages: [], tools: [], metadata, request: { messages: [] } }
await new Agent({ provider: scriptedProvider([]), middleware: [middleware] }).run('Hello', { metadata })
