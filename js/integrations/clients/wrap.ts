/**
 * A client whose model calls go through middleware.
 *
 * The SDKs' helpers (`parse`, `stream`, `runTools`, `toolRunner`) all end in the `create` of a resource, which they find
 * through its client. So the wrapped client has resources of its own, and a `create` of ours on each.
 */

import { Adapter, type AdapterOptions, Check, Data } from '../../adapter/index.js'
import { ConfigurationError, type MiddlewareList, type ToolList } from '../../index.js'
import { ClientPromise, type ClientResult } from './client-promise.js'
import { addressOf, credentialOf, endpointOf, identityOf, optionsOf, type SdkClient } from './endpoint.js'
import { checkReply, type Resource } from './exchange.js'
import { redactOther } from './other-requests.js'
import type { Fields } from './protocol.js'
import { withoutRefusedMedia } from './refused-media.js'
import { Refusals } from './remedies.js'
import type { Route } from './route.js'
import { runToolCalls, type ToolRunOptions } from './tool-runs.js'
import { type Caller, type Whereabouts, WrappedCall, type Wrapping } from './wrapped-call.js'

export interface WrapOptions extends AdapterOptions {
  /** Tools to offer in every call, besides those that the middleware bring. `runToolCalls` runs both. */
  tools?: ToolList
  /** Takes a reply without a finish reason as complete, for servers that never send one. Default false. */
  lenient?: boolean
}

export interface CallerScope {
  /** The same client for one caller. Its `principal` wins over that of `withPrincipal`. */
  withCaller(caller: Caller): this
}

export interface Vendor {
  where: string
  name: string
  Stream: Wrapping['Stream']
  /** The route of each resource that has a `create`, by its place in the client. */
  routes: Record<string, Route>
  /** The `create` of the `embeddings` resource, if the client has one. */
  embed?(wrapping: Wrapping, resource: Resource, body: unknown, given?: Fields): Promise<ClientResult<unknown>>
  /** Further resources that have to be ours, so that their model calls are refused. */
  guarded: string[]
  /** The paths that take a prompt and give a model's reply. */
  modelPaths: RegExp
  /** The route that a reply came from. */
  routeOf(reply: Fields): Route
}

type Client = SdkClient & Record<string, unknown>

const resourceAt = (root: unknown, place: string): Resource | undefined =>
  place.split('.').reduce((holder, key) => (holder as Fields | undefined)?.[key], root) as Resource | undefined

function refuseBypass({ where, modelPaths }: Vendor, method: unknown, path: unknown): void {
  if (method !== 'post' || !modelPaths.test(String(path).replace(/\?.*/, ''))) return
  throw new ConfigurationError(
    `${where}: POST ${path} would reach the model without the middleware. If that is meant, use the client that you wrapped`,
  )
}

/** The members that a wrapped client has in place of its client's, or besides them. */
function methodsOf(vendor: Vendor, client: Client, wrapping: Wrapping, options: WrapOptions): Fields {
  const { endpoint, where, adapter } = wrapping
  const call = (method: string, ...args: unknown[]): unknown =>
    (client[method] as (...all: unknown[]) => unknown)(...args)
  const redacted = (path: unknown, given: unknown): unknown => {
    if (!adapter.redacts) return given
    const sender = { where, adapter, principal: adapter.callOptions(wrapping.caller, undefined).principal }
    return Promise.resolve(given).then((settled) => settled && redactOther(sender, String(path), settled as Fields))
  }
  return {
    withOptions(changes: Fields) {
      const changed = call('withOptions', changes) as Client
      return facadeOf(vendor, changed, { ...wrapping, ...whereabouts(vendor, changed, options) }, options)
    },
    withCaller(caller: Caller) {
      Check.options('withCaller', caller, { principal: Check.aName, metadata: Check.anObject })
      return facadeOf(vendor, client, { ...wrapping, caller: { ...wrapping.caller, ...caller } }, options)
    },
    post(path: string, given?: unknown) {
      refuseBypass(vendor, 'post', path)
      return call('post', path, redacted(path, given))
    },
    // A search is a list whose query is in a body.
    getAPIList(path: string, Page: unknown, given?: unknown) {
      if (!adapter.redacts) return call('getAPIList', path, Page, given)
      const request = Promise.resolve(given).then((settled) => ({ method: 'get', path, ...(settled as Fields) }))
      return call('requestAPIList', Page, redacted(path, request))
    },
    request(request: Fields | Promise<Fields>, ...rest: unknown[]) {
      const checked = Promise.resolve(request).then((settled) => {
        refuseBypass(vendor, settled.method, settled.path)
        return redacted(settled.path, settled)
      })
      return call('request', checked, ...rest)
    },
    async runToolCalls(reply: unknown, given?: ToolRunOptions) {
      const whole = checkReply(endpoint, reply)
      const route = vendor.routeOf(whole)
      const { messages, interrupts } = await runToolCalls(wrapping, route.readReply(whole, endpoint), given)
      const written = route.writeMessages(
        withoutRefusedMedia(messages, route.takesMedia),
        [],
        endpoint,
        String(whole.model),
      )
      return { messages: written?.[route.messageFields[0] as string] ?? [], interrupts }
    },
  }
}

function facadeOf(vendor: Vendor, client: Client, wrapping: Wrapping, options: WrapOptions): Client {
  const own = methodsOf(vendor, client, wrapping, options)
  const roots = [...Object.keys(vendor.routes), ...vendor.guarded].map((place) => place.split('.')[0])

  /** Made on first use, so that a client for each caller costs little. */
  function resourceFor(root: string): unknown {
    own[root] = new ((client[root] as object).constructor as new (client: Client) => unknown)(facade)
    for (const [place, route] of Object.entries(vendor.routes)) {
      const [resource, ours] = [resourceAt(client, place), resourceAt({ [root]: own[root] }, place)]
      if (resource === undefined || ours === undefined) continue
      const resourceOf = (other: SdkClient) => (other === client ? resource : resourceAt(other, place))
      const run = (body: unknown, given?: Fields): Promise<ClientResult<unknown>> => {
        try {
          return new WrappedCall(wrapping, route, resourceOf, body, given).run()
        } catch (error) {
          return Promise.reject(error)
        }
      }
      ours.create = (body, given) => new ClientPromise(run(body, given)) as PromiseLike<unknown>
    }
    const { embed } = vendor
    if (root === 'embeddings' && embed !== undefined) {
      const ours = own[root] as Resource
      ours.create = (body, given) =>
        new ClientPromise(embed(wrapping, client[root] as Resource, body, given)) as PromiseLike<unknown>
    }
    return own[root]
  }

  const facade = new Proxy(client, {
    has: (target, key) => Object.hasOwn(own, key) || key in target,
    get(target, key) {
      if (Object.hasOwn(own, key)) return own[key as string]
      const value: unknown = Reflect.get(target, key)
      // Under redaction, no resource may send anything past us.
      const isOurs =
        Data.isRecord(value) &&
        (roots.includes(key as string) || (wrapping.adapter.redacts && value._client === target))
      if (isOurs) return resourceFor(key as string)
      // The client's methods use private fields, which a proxy does not have.
      const isMethod = typeof value === 'function' && key !== 'constructor' && !Object.hasOwn(target, key)
      return isMethod ? value.bind(target) : value
    },
  })
  return facade
}

function whereabouts({ where, name }: Vendor, client: SdkClient, { id, lenient }: WrapOptions): Whereabouts {
  const endpoint = endpointOf(where, name, client, lenient ? 'stop' : 'error')
  const keyed = client as Client
  let known = { apiKey: keyed.apiKey, credential: credentialOf(client, id !== undefined) }
  return {
    client,
    endpoint,
    id: id ?? identityOf(endpoint, client, { lenient: lenient || undefined }),
    url: addressOf(where, client),
    credential() {
      if (known.apiKey !== keyed.apiKey)
        known = { apiKey: keyed.apiKey, credential: credentialOf(client, id !== undefined) }
      return known.credential
    },
    refusals: new Refusals(optionsOf(client).defaultHeaders),
  }
}

export function wrapClient(
  vendor: Vendor,
  client: SdkClient,
  middleware: MiddlewareList,
  options: WrapOptions,
): unknown {
  const { where } = vendor
  const adapter = new Adapter(where, middleware, options, {
    tools: Check.rule('an array', Array.isArray),
    lenient: Check.aBoolean,
  })
  const tools = [...Check.tools(where, options.tools ?? []), ...adapter.tools]
  const twice = tools.find((tool, at) => tools.findIndex(({ name }) => name === tool.name) < at)
  if (twice !== undefined) throw new ConfigurationError(`${where}: two tools are named "${twice.name}"`)
  const members = new WeakMap<SdkClient, Whereabouts>()
  const whereaboutsOf = (member: SdkClient): Whereabouts => {
    const known = members.get(member) ?? whereabouts(vendor, member, { lenient: options.lenient })
    members.set(member, known)
    return known
  }
  const wrapping = {
    where,
    adapter,
    tools,
    whereaboutsOf,
    caller: {},
    Stream: vendor.Stream,
    ...whereabouts(vendor, client, options),
  }
  return facadeOf(vendor, client as Client, wrapping, options)
}
