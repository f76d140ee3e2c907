import { isRecord } from '../data.js'
import { wouldDropSetting } from '../driver/dropped-settings.js'
import { factsOf, traitsInForce } from '../driver/provider.js'
import type { ProviderCall } from '../driver/provider-call.js'
import { headersOfError, rateLimitHeadersIn } from '../driver/rate-headers.js'
import { ConfigurationError, kindOf } from '../errors.js'
import {
  aFunction,
  aName,
  anAmount,
  anInteger,
  aProvider,
  checkOptions,
  checkValue,
  required,
  rule,
} from '../options.js'
import type { Attempt } from '../pipeline/middleware.js'
import type { PoolEffects } from '../protocol.js'
import { aStore, handleOf, type Store } from '../stores/store.js'
import type { Message, Provider } from '../types.js'
import { asMiddleware, type BuiltinMiddleware, makeBuiltin } from './builtin.js'
import { aWait, boundsOf, type Wait } from './wait.js'

/** A provider, or what the integration in use takes for a model: a vendor's client, or a framework's model. */
export type PoolProvider = Provider | object

export interface PoolMember {
  provider: PoolProvider
  /** Its share of the conversations. By default in proportion to its limit, or else 1. With 0 it is a standby. */
  weight?: number
  /** Never more than this many requests in any 60 seconds, from all processes on the `store`. */
  maxRequestsPerMinute?: number
  maxTokensPerMinute?: number
  /** The model that it serves, if it has another name for it, as a deployment does. It answers calls to no other. */
  model?: string
  /** Names it in every process. The default is a digest of its endpoint, key and model. */
  id?: string
}

export interface PoolOptions {
  /** The members besides the call's own provider. List that one too, to give it a weight or limits. */
  providers: readonly (PoolProvider | PoolMember)[]
  /** How long a call waits when no member has room. By default 5 seconds; `true` is a minute, and `false` refuses at once. */
  wait?: Wait
  /** Names a call's conversation. By default that is its principal, system prompt and first message. */
  conversation?(call: Pick<Attempt, 'request' | 'principal' | 'metadata'>): string | undefined
  /** Where the members' limits are counted. */
  store?: Store
}

const WHERE = 'createPoolMiddleware'
/** Short enough for someone who waits on a web route. */
const DEFAULT_WAIT_MS = 5000
/** For a `wait` that names no time: limits renew within a minute. */
const FULL_WAIT_MS = 60_000

/** The method by which each kind of provider, client or model is known. */
const METHODS = ['doGenerate', 'bindTools', 'getResponse', 'withOptions', 'withConfig']

const aPoolProvider = rule("a provider, a vendor's client or a framework's model", (given) => {
  if (typeof given === 'function') return '__action' in given
  return aProvider.test(given) || (isRecord(given) && METHODS.some((method) => typeof given[method] === 'function'))
})

function memberOf(item: PoolProvider | PoolMember, index: number): PoolMember {
  const isBare = aPoolProvider.test(item) || !isRecord(item) || !('provider' in item)
  if (isBare) {
    checkValue(WHERE, `providers[${index}]`, item, required(aPoolProvider))
    return { provider: item }
  }
  checkOptions(`${WHERE}: \`providers[${index}]\``, item as unknown as PoolMember, {
    provider: required(aPoolProvider),
    weight: anAmount,
    maxRequestsPerMinute: anInteger(1),
    maxTokensPerMinute: anInteger(1),
    model: aName,
    id: aName,
  })
  return { ...(item as unknown as PoolMember) }
}

function checkDistinct(members: readonly PoolMember[]): void {
  const seen = new Set<unknown>()
  for (const [index, { provider, id }] of members.entries()) {
    if (seen.has(provider) || (id !== undefined && seen.has(id))) {
      throw new ConfigurationError(
        `${WHERE}: \`providers[${index}]\` has the provider or the \`id\` of an earlier item`,
      )
    }
    seen.add(provider).add(id)
  }
}

/** Of a long text, only its ends and its length are read. */
const SAMPLE = 512

function sampleOf(text: string): string {
  return `${text.length}:${text.length > 2 * SAMPLE ? text.slice(0, SAMPLE) + text.slice(-SAMPLE) : text}`
}

/** The caller's messages up to the first that is not a system prompt. Later turns only add to them. */
function openingOf(messages: readonly Message[]): string {
  let text = ''
  for (const { role, content, parts = [] } of messages) {
    text += sampleOf(content)
    for (const part of parts) {
      if (part.type === 'image' || part.type === 'file') text += sampleOf(part.url ?? String(part.data?.length))
    }
    if (role !== 'system') break
  }
  return text
}

/**
 * Spreads calls over keys, regions or deployments of one model. A call moves to another member before it waits, and a
 * conversation stays on one member, where the vendor's prompt cache is.
 *
 * @example
 * createPoolMiddleware({ providers: keys.map((apiKey) => new OpenAIProvider({ model: 'gpt-5-mini', apiKey })) })
 */
export function createPoolMiddleware(options: PoolOptions): BuiltinMiddleware {
  checkOptions(WHERE, options, {
    providers: required(rule('an array of one or more members', (list) => Array.isArray(list) && list.length > 0)),
    wait: aWait,
    conversation: aFunction,
    store: aStore,
  })
  const members = Array.from(options.providers, memberOf)
  checkDistinct(members)
  const bounds = boundsOf(WHERE, options.wait ?? { maxMs: DEFAULT_WAIT_MS })
  const settings = {
    members: members.map(({ provider, ...numbers }) => numbers),
    wait: bounds && { ...bounds, maxMs: bounds.maxMs ?? FULL_WAIT_MS },
  }
  const handle = makeBuiltin('pool', settings, handleOf(options.store))
  const providers = members.map(({ provider }) => provider)
  return asMiddleware('pool', { handle, effects: effectsOf(providers, options.conversation) }, [])
}

function effectsOf(providers: PoolProvider[], nameOf: PoolOptions['conversation']): PoolEffects<ProviderCall> {
  const noted = new Map<number, Record<string, string>>()
  const warned = new Set<number>()
  const note = (ticket: number, headers: unknown): void => {
    const found = rateLimitHeadersIn(headers)
    if (found !== undefined) noted.set(ticket, found)
  }
  const isBound = (call: ProviderCall): boolean =>
    traitsInForce(call.request, call.providerAt(0)).fallback === false || wouldDropSetting(call, providers, true)
  const resolve = (call: ProviderCall, given: PoolProvider): Provider | undefined =>
    call.setting.nativeMember?.(given) ?? (aProvider.test(given) ? (given as Provider) : undefined)

  function conversationOf(call: ProviderCall): string {
    const { principal, metadata = {}, setting } = call
    // Hooks and redaction may write the same message differently in each process.
    const request = setting.draft.source
    const name: unknown = nameOf?.({ request, principal, metadata })
    if (name !== undefined && typeof name !== 'string') {
      throw new ConfigurationError(`${WHERE}: \`conversation\` must return a string or nothing, not ${kindOf(name)}`)
    }
    return name ?? sampleOf(principal ?? '') + openingOf(request.messages)
  }

  function warnOfUnusable(call: ProviderCall, index: number): void {
    if (warned.has(index) || isBound(call)) return
    warned.add(index)
    const message = `The pool leaves out providers[${index}] in calls to "${call.providerAt(0).name}": it is a client or model for another integration`
    process.emitWarning(message, { type: 'HooklineWarning', code: 'HOOKLINE_POOL_MEMBER_UNUSED' })
  }

  return {
    describePooledCall(call) {
      const at = providers.indexOf(call.providerAt(0))
      return { conversation: conversationOf(call), isBound: isBound(call), ownIndex: at < 0 ? undefined : at }
    },
    listMembers: (call) =>
      providers.flatMap((given, index) => {
        const provider = resolve(call, given)
        if (provider === undefined) warnOfUnusable(call, index)
        if (provider === undefined) return []
        const isOwn = provider === call.providerAt(0)
        return { index, provider: factsOf(provider), isOwn, isNative: provider !== given }
      }),
    enlistMember(call, index, ticket) {
      const provider =
        (index === undefined ? undefined : resolve(call, providers[index] as object)) ?? call.providerAt(0)
      call.setting.listeners ??= new Map()
      call.setting.listeners.set(provider, (headers) => note(ticket, headers))
      return call.idOf(provider)
    },
    dischargeMember(call, ticket, failure) {
      if (failure !== undefined) note(ticket, headersOfError(failure.error))
      return call.feed?.readerMs ?? 0
    },
    takeRateLimitHeaders() {
      if (noted.size === 0) return undefined
      const all = [...noted]
      noted.clear()
      return all
    },
  }
}
