import { type Attributes, type Counter, type Histogram, type MeterProvider, metrics } from '@opentelemetry/api'
import type { Usage } from '../../internal.js'

/** The conventions' name for each count, which ends that of a span's attribute and that of a counter. */
export const TOKEN_COUNTS = [
  ['promptTokens', 'input_tokens', 'Input tokens, cached ones included'],
  ['completionTokens', 'output_tokens', 'Output tokens, reasoning included'],
  ['cacheReadTokens', 'cache_read.input_tokens', "Input tokens read from the vendor's prompt cache"],
  ['cacheWriteTokens', 'cache_write.input_tokens', "Input tokens written to the vendor's prompt cache"],
  ['reasoningTokens', 'reasoning.output_tokens', 'Output tokens spent on reasoning'],
] as const

/** The boundaries that the conventions advise: 0.01 to 81.92 seconds, and 1 to 67,108,864 tokens. */
const SECONDS = Array.from({ length: 14 }, (_, step) => 0.01 * 2 ** step)
const TOKENS = Array.from({ length: 14 }, (_, step) => 4 ** step)

const PREFIX = 'gen_ai.client.inference'

export class Instruments {
  readonly duration: Histogram
  readonly firstChunk: Histogram
  private readonly input: Histogram
  private readonly output: Histogram
  private readonly counters: [(typeof TOKEN_COUNTS)[number][0], Counter][]

  constructor(provider: MeterProvider) {
    const meter = provider.getMeter('hookline')
    const histogram = (name: string, description: string, unit: string, explicitBucketBoundaries: number[]) =>
      meter.createHistogram(`${PREFIX}.${name}`, { description, unit, advice: { explicitBucketBoundaries } })
    this.duration = histogram('duration', 'Duration of a model call', 's', SECONDS)
    this.firstChunk = histogram('time_to_first_chunk', 'Time to the first chunk', 's', SECONDS)
    this.input = histogram('operation.input_tokens', 'Input tokens of a request', '{token}', TOKENS)
    this.output = histogram('operation.output_tokens', 'Output tokens of a request', '{token}', TOKENS)
    this.counters = TOKEN_COUNTS.map(([field, name, description]) => [
      field,
      meter.createCounter(`${PREFIX}.usage.${name}`, { description, unit: '{token}' }),
    ])
  }

  /** Counts what a vendor has reported for one request. A sum could not tell an estimate from that. */
  count(usage: Usage, labels: Attributes): void {
    if (usage.estimated || usage.totalTokens === 0) return
    this.input.record(usage.promptTokens, labels)
    this.output.record(usage.completionTokens, labels)
    const byModality = { ...labels, 'gen_ai.token.modality': 'unknown' }
    for (const [field, counter] of this.counters) if (usage[field]) counter.add(usage[field], byModality)
  }
}

const INSTRUMENTS = new WeakMap<MeterProvider, Instruments>()

/** Asked at each call: a meter that is taken before the SDK has started stays idle for good. */
export function instrumentsOf(provider: MeterProvider = metrics.getMeterProvider()): Instruments {
  const instruments = INSTRUMENTS.get(provider) ?? new Instruments(provider)
  INSTRUMENTS.set(provider, instruments)
  return instruments
}
