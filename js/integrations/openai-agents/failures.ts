/** The SDK catches what a tool throws, and returns its `errorFunction`'s answer as if the tool had given it. */

import type { FunctionTool } from '@openai/agents'

export type Details = Parameters<FunctionTool['invoke']>[2]

const STOCK_FAILURE = /^(An error occurred while running the tool\.|Tool '.*' timed out after \d+ms\.$)/

export const isStockFailure = (output: unknown): boolean => typeof output === 'string' && STOCK_FAILURE.test(output)

/**
 * The details for one run of a tool. The SDK keeps its own fields on them out of sight of a spread. It reads one of
 * those only on its way to a tool's own `errorFunction`, which is the one sign of such a failure.
 */
export function detailsFor(details: Details, signal: AbortSignal, onFailure: () => void): Details {
  const descriptors: PropertyDescriptorMap = Object.getOwnPropertyDescriptors(details ?? {})
  for (const key of Object.getOwnPropertySymbols(descriptors)) {
    if (key.description !== 'functionToolTraceIncludeSensitiveData') continue
    const value: unknown = descriptors[key]?.value
    descriptors[key] = {
      get() {
        onFailure()
        return value
      },
    }
  }
  return Object.defineProperties({}, { ...descriptors, signal: { value: signal, enumerable: true } })
}
