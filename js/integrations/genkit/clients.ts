/**
 * Reaches the vendor's client inside a Genkit plugin, which retries by itself and whose errors the plugin strips.
 *
 * A plugin shows neither its client nor its options. So `request` is wrapped on the client's class, in the copy of the
 * SDK that the plugin loads. Outside one of our attempts the wrapper only passes the call on.
 */

import { AsyncLocalStorage } from 'node:async_hooks'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { Data, type Via } from '../../adapter/index.js'

/** The plugins whose SDK retries by default, and that SDK. */
const PLUGINS = [
  ['@genkit-ai/compat-oai', 'openai'],
  ['genkitx-openai', 'openai'],
  ['@genkit-ai/anthropic', '@anthropic-ai/sdk'],
] as const

interface Listeners extends Pick<Via, 'onHeaders'> {
  /** Gets the SDK's whole reply, of which a plugin may pass on only a part. */
  onReply?(reply: unknown): void
  keepsRetries?: boolean
}

interface Attempt extends Listeners {
  /** The SDK's own error, with the status, headers and body. */
  error?: unknown
}

interface Client {
  request(
    options: object | Promise<object>,
    ...rest: unknown[]
  ): { asResponse(): Promise<Response>; parseResponse?(...args: unknown[]): unknown }
}

const ATTEMPTS = new AsyncLocalStorage<Attempt>()

function wrapRequest(prototype: Client): void {
  const { request } = prototype
  prototype.request = function (options, ...rest) {
    const attempt = ATTEMPTS.getStore()
    if (attempt === undefined) return request.call(this, options, ...rest)
    const once = Promise.resolve(options).then((given) => (attempt.keepsRetries ? given : { ...given, maxRetries: 0 }))
    const sent = request.call(this, once, ...rest)
    sent.asResponse().then(
      ({ headers }) => attempt.onHeaders?.(headers),
      (error: unknown) => {
        attempt.error = error
      },
    )
    const { parseResponse } = sent
    if (attempt.onReply !== undefined && parseResponse !== undefined) {
      sent.parseResponse = async (...args) => {
        const reply = await parseResponse.apply(sent, args)
        attempt.onReply?.(reply)
        return reply
      }
    }
    return sent
  }
}

/** The SDK's file for `require`, as the plugin finds it, if the application has that plugin. */
function findSdk(application: string, plugin: string, sdk: string): string[] {
  try {
    return [createRequire(createRequire(application).resolve(plugin)).resolve(sdk)]
  } catch {
    return []
  }
}

async function wrapClients(): Promise<void> {
  const places = [join(process.cwd(), 'package.json'), ...process.argv.slice(1, 2)]
  const files = new Set(places.flatMap((place) => PLUGINS.flatMap(([plugin, sdk]) => findSdk(place, plugin, sdk))))
  // Each SDK has a build for `import` beside the one for `require`, and the plugin may have loaded either.
  const builds = [...files].flatMap((file) => [file, file.replace(/\.js$/, '.mjs')])
  const loaded = builds.map((file) => import(/* webpackIgnore: true */ /* @vite-ignore */ pathToFileURL(file).href))
  for (const result of await Promise.allSettled(loaded)) {
    const sdk = result.status === 'fulfilled' ? result.value : undefined
    const prototype = (sdk?.OpenAI ?? sdk?.Anthropic ?? sdk?.default)?.prototype
    if (typeof prototype?.request === 'function') wrapRequest(prototype)
  }
}

let wrapped: Promise<void> | undefined

/** Resolves when `attempt` can do its work. */
export function reachClients(): Promise<void> {
  wrapped ??= wrapClients()
  return wrapped
}

/** Runs `send` as one attempt, in which no client retries unless it `keepsRetries`. An error that a plugin has made of its SDK's gets that one as its `cause`. */
export async function attempt<T>(listeners: Listeners, send: () => Promise<T>): Promise<T> {
  const state: Attempt = { ...listeners }
  try {
    return await ATTEMPTS.run(state, send)
  } catch (error) {
    if (Data.isRecord(error) && state.error !== undefined && error !== state.error) error.cause ??= state.error
    throw error
  }
}
