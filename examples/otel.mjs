// Traces two runs of an agent, the second from the cache, and prints the spans. It needs no key and no collector.

import { context, trace } from '@opentelemetry/api'
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks'
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base'
import { Agent, createCacheMiddleware, defineTool } from 'hookline'
import { createTracingMiddleware } from 'hookline/otel'
import { scriptedProvider } from 'hookline/testing'

const exporter = new InMemorySpanExporter()
const tracerProvider = new BasicTracerProvider()
tracerProvider.addSpanProcessor(new SimpleSpanProcessor(exporter))
trace.setGlobalTracerProvider(tracerProvider)
context.setGlobalContextManager(new AsyncLocalStorageContextManager())

const usage = { promptTokens: 40, completionTokens: 8, totalTokens: 48 }
const agent = new Agent({
  provider: scriptedProvider([
    { toolCalls: [{ name: 'weather' }], usage },
    { content: 'It is sunny.', usage },
  ]),
  tools: [
    defineTool({ name: 'weather', description: 'The weather', parameters: { type: 'object' }, execute: () => 'Sunny' }),
  ],
  middleware: [createTracingMiddleware(), createCacheMiddleware()],
})

for (const name of ['first run', 'second run']) {
  await trace
    .getTracer('example')
    .startActiveSpan(name, (span) => agent.run('What is the weather?').finally(() => span.end()))
}

function print(parentId, indent) {
  for (const span of exporter.getFinishedSpans().filter((each) => each.parentSpanId === parentId)) {
    const shown = Object.entries(span.attributes).filter(([key]) => /usage|cached/.test(key))
    console.log(`${indent}${span.name}`, ...shown.map((entry) => entry.join('=')))
    print(span.spanContext().spanId, `${indent}  `)
  }
}
print(undefined, '')
