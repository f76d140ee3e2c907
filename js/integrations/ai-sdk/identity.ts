import type { LanguageModelV4 } from '@ai-sdk/provider'
import { wrapLanguageModel } from 'ai'
import { Data, Identity, type Target } from '../../adapter/index.js'

type Model = Pick<LanguageModelV4, 'provider' | 'modelId'>

/** Where the AI SDK's provider packages keep a model's connection. It is no part of their interface. */
interface Connection {
  baseURL?: string
  url?: (options: { path: string; modelId: string }) => string
  headers?: unknown
  fetch?: unknown
}

/** Functions that have given their headers as a promise, and may ask a server for a token each time. */
const AWAITED = new WeakSet<object>()

/** Headers can choose the upstream of a gateway. Those that must be awaited count as the function that gives them. */
function headersOf({ headers }: Connection): unknown {
  if (typeof headers !== 'function' || headers.constructor.name === 'AsyncFunction' || AWAITED.has(headers)) {
    return headers
  }
  const given: unknown = headers()
  if (!Data.isPromiseLike(given)) return given
  given.then(undefined, () => {})
  AWAITED.add(headers)
  return headers
}

type Whereabouts = Pick<Target, 'id' | 'credential' | 'url'>

const KNOWN = new WeakMap<object, { headers: unknown; identity: Whereabouts }>()

function identify(model: Model): Whereabouts {
  const { config, settings } = model as { config?: Connection; settings?: unknown }
  try {
    const headers = config && headersOf(config)
    const known = KNOWN.get(model)
    if (known !== undefined && Data.equals(headers, known.headers)) return known.identity
    const endpoint = config?.baseURL ?? config?.url?.({ path: '', modelId: model.modelId })
    if (config && endpoint) {
      const identity = {
        ...Identity.of([endpoint, headers, config.fetch, settings]),
        url: Identity.publicUrl(endpoint),
      }
      KNOWN.set(model, { headers: Data.copy(headers), identity })
      return identity
    }
  } catch {
    // Such as a missing API key, which the call itself will report.
  }
  return { id: Identity.ofObject(model) }
}

/**
 * `openai('gpt-5')` is a new object each time, so a model is known by its connection where that can be read. It is read
 * for each call, as the model does: a key may come from a function or the environment. `headers` are the call's own.
 */
export function targetOf(model: Model, id: string | undefined, headers?: object): Target {
  const { provider: name, modelId } = model
  const known = identify(model)
  const credential =
    (headers && Data.restOf(headers, 'user-agent') && Identity.of(headers).credential) ?? known.credential
  return { name, model: modelId, id: `${id ?? known.id}:${name}:${modelId}`, credential, url: known.url }
}

const UP_TO_DATE = new WeakMap<object, LanguageModelV4>()

/** A pool's member in the present specification, if it is one of the AI SDK's language models. */
export function memberModel(member: object): LanguageModelV4 | undefined {
  const model = member as LanguageModelV4
  if (typeof model.doGenerate !== 'function' || typeof model.doStream !== 'function') return undefined
  if (!UP_TO_DATE.has(model)) UP_TO_DATE.set(model, wrapLanguageModel({ model, middleware: [] }))
  return UP_TO_DATE.get(model)
}
