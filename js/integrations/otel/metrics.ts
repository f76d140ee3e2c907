import { type Histogram, type MeterProvider, metrics } from '@opentelemetry/api'

export type Instruments = Record<'duration' | 'firstChunk' | 'tokens', Histogram>

/** The boundaries that the conventions advise: 0.01 to 81.92 seconds, and 1 to 67,108,864 tokens. */
const SECONDS = Array.from({ length: 14 }, (_, step) => 0.01 * 2 ** step)
const TOKENS = Array.from({ length: 14 }, (_, step) => 4 ** step)

const INSTRUMENTS = new WeakMap<MeterProvider, Instruments>()

/** Asked at each call: a meter that is taken before the SDK has started stays idle for good. */
export function instrumentsOf(provider: MeterProvider = metrics.getMeterProvider()): Instruments {
  let instruments = INSTRUMENTS.get(provider)
  if (instruments === undefined) {
    const meter = provider.getMeter('hookline')
    const histogram = (name: string, description: string, unit: string, explicitBucketBoundaries: number[]) =>
      meter.createHistogram(name, { description, unit, advice: { explicitBucketBoundaries } })
    instruments = {
      duration: histogram('gen_ai.client.operation.duration', 'Duration of a model call', 's', SECONDS),
      firstChunk: histogram('gen_ai.client.operation.time_to_first_chunk', 'Time to the first chunk', 's', SECONDS),
      tokens: histogram('gen_ai.client.token.usage', 'Input and output tokens of a model call', '{token}', TOKENS),
    }
    INSTRUMENTS.set(provider, instruments)
  }
  return instruments
}
