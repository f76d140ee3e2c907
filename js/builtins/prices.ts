import { anAmount, checkOptions, required } from '../options.js'

/** What a million tokens cost. A cache price that is left out follows the input price, as the vendor's does. */
export interface Price {
  inputPerMillion: number
  outputPerMillion: number
  /** Prompt tokens that are read from the vendor's prompt cache. */
  cacheReadPerMillion?: number
  /** Prompt tokens that are written to it. */
  cacheWritePerMillion?: number
  /** Prompt tokens that are written to it for an hour. */
  cacheWriteHourPerMillion?: number
}

/** One price for all, or prices by a provider's `id`, `model` or `name`, with `'*'` for the rest. */
export type Prices = Price | Record<string, Price>

/** `prices` as the engine takes them. */
export function pricesByName(where: string, given: Prices = {}): Record<string, Price> {
  const isOnePrice = Object.values(given).some((value) => typeof value === 'number')
  const prices = (isOnePrice ? { '*': given } : given) as Record<string, Price>
  for (const [provider, price] of Object.entries(prices)) {
    checkOptions(`${where}: \`prices\`${isOnePrice ? '' : `["${provider}"]`}`, price, {
      inputPerMillion: required(anAmount),
      outputPerMillion: required(anAmount),
      cacheReadPerMillion: anAmount,
      cacheWritePerMillion: anAmount,
      cacheWriteHourPerMillion: anAmount,
    })
  }
  return prices
}
