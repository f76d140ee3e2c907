/** The AI SDK keeps `providerOptions` by vendor, and a model reads only its own vendor's. */

import type { SharedV4ProviderOptions } from '@ai-sdk/provider'
import type { Vendor } from '../../adapter/index.js'

const plain = (name: string): string => name.toLowerCase().replace(/[^a-z]/g, '')

/** `provider` is a model's, such as `openai.chat`. Azure's models are OpenAI's classes, and read its options. */
export const vendorOf = (provider: string): string => provider.replace(/\..*/, '').replace(/^azure$/, 'openai')

/** The options that a model of `provider` may read. A gateway passes on those of every vendor. */
export function optionsFor(provider: string, options: SharedV4ProviderOptions = {}): unknown[] {
  const names = plain(provider + vendorOf(provider))
  return Object.entries(options).flatMap(([vendor, own]) =>
    names.includes(plain(vendor)) || names.startsWith('gateway') ? [own] : [],
  )
}

/** `options`, with the two settings that the AI SDK has only under vendors' names. */
export function withSharedSettings(
  provider: string,
  { store, parallelToolCalls }: ReturnType<typeof Vendor.settingsOf>,
  options: SharedV4ProviderOptions | undefined,
): SharedV4ProviderOptions | undefined {
  const vendor = vendorOf(provider)
  const added = {
    ...(vendor === 'openai' && store === false && { store }),
    ...(vendor === 'openai' && parallelToolCalls === false && { parallelToolCalls }),
    ...(vendor === 'anthropic' && parallelToolCalls === false && { disableParallelToolUse: true }),
  }
  return Object.keys(added).length === 0 ? options : { ...options, [vendor]: { ...added, ...options?.[vendor] } }
}
