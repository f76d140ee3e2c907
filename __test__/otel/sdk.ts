/** The real SDK, registered globally for each test, with in-memory exporters. */

import { context, metrics, trace } from '@opentelemetry/api'
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks'
import {
  AggregationTemporality,
  type DataPoint,
  type Histogram,
  InMemoryMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from '@opentelemetry/sdk-metrics'
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base'
import { onTestFinished } from 'vitest'

export function startSdk({ global = true } = {}) {
  const spanExporter = new InMemorySpanExporter()
  const tracerProvider = new BasicTracerProvider()
  tracerProvider.addSpanProcessor(new SimpleSpanProcessor(spanExporter))
  const exporter = new InMemoryMetricExporter(AggregationTemporality.CUMULATIVE)
  const meterProvider = new MeterProvider({ readers: [new PeriodicExportingMetricReader({ exporter })] })
  if (global) {
    context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable())
    trace.setGlobalTracerProvider(tracerProvider)
    metrics.setGlobalMeterProvider(meterProvider)
  }
  onTestFinished(async () => {
    for (const api of [context, trace, metrics]) api.disable()
    await meterProvider.shutdown()
  })
  async function points<Value>(name: string) {
    await meterProvider.forceFlush()
    const all = exporter
      .getMetrics()
      .at(-1)
      ?.scopeMetrics.flatMap((scope) => scope.metrics)
    return (all?.find(({ descriptor }) => descriptor.name === name)?.dataPoints ?? []) as DataPoint<Value>[]
  }
  return {
    providers: { tracerProvider, meterProvider },
    /** In the order in which they ended. */
    spans: () => spanExporter.getFinishedSpans(),
    histogram: async (name: string) =>
      (await points<Histogram>(name)).map(({ attributes, value: { count, sum } }) => ({ attributes, count, sum })),
    counter: async (name: string) => (await points<number>(name)).map(({ value }) => value),
  }
}
