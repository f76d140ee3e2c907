import type { LanguageModelV4 } from '@ai-sdk/provider'
import { isPromiseLike } from '../../internal.js'
import { configurationId, objectId, type Target } from '../kit/index.js'

/** Where the AI SDK's provider packages keep a model's connection. It is no part of their interface. */
interface Connection {
  baseURL?: string
  url?: (options: { path: string; modelId: string }) => string
  headers?: unknown
  fetch?: unknown
}

const IDS = new WeakMap<object, string>()

/** Headers can choose the upstream of a gateway. Those that must be awaited count as the function that gives them. */
function headersOf({ headers }: Connection): unknown {
  if (typeof headers !== 'function' || headers.constructor.name === 'AsyncFunction') return headers
  const given: unknown = headers()
  if (!isPromiseLike(given)) return given
  given.then(undefined, () => {})
  return headers
}

function identify(model: LanguageModelV4): string {
  const { config, settings } = model as { config?: Connection; settings?: unknown }
  try {
    const endpoint = config?.baseURL ?? config?.url?.({ path: '', modelId: model.modelId })
    if (config && endpoint) return configurationId([endpoint, headersOf(config), config.fetch, settings])
  } catch {
    // Such as a missing API key, which the call itself will report.
  }
  return objectId(model)
}

/** `openai('gpt-5')` is a new object each time, so a model is known by its connection where that can be read. */
export function targetOf(model: LanguageModelV4, id: string | undefined): Target {
  const { provider: name, modelId } = model
  if (id === undefined && !IDS.has(model)) IDS.set(model, identify(model))
  return { name, model: modelId, id: `${id ?? IDS.get(model)}:${name}:${modelId}` }
}
