/** One attempt through the `wrapAttempt` layers. Each call of the innermost `next` is a task of its own. */

import { native } from '../native.js'
import { snapshot } from '../pipeline/draft.js'
import { runAttemptLayers } from '../pipeline/layers.js'
import type { Attempt, MiddlewareContext } from '../pipeline/middleware.js'
import type { AttemptEffects } from '../protocol.js'
import { alreadyStreaming, type Feed } from '../stream/feed.js'
import type { CompletionRequest, CompletionResponse, Metadata, Provider } from '../types.js'
import { wouldDropSetting } from './dropped-settings.js'
import { traitsInForce } from './provider.js'
import { ProviderCall, type Setting } from './provider-call.js'

/** Takes one request through the circuit breaker, the gates and the timeout, on behalf of its call. */
class AttemptCall extends ProviderCall implements AttemptEffects {
  readonly setting: Setting
  provider: Provider
  feed: Feed | undefined
  private readonly owner: ProviderCall

  constructor(owner: ProviderCall, provider: Provider) {
    super(owner.plan, owner.setting.outlet ? native.Entry.StreamedAttempt : native.Entry.Attempt, owner)
    this.owner = owner
    this.setting = owner.setting
    this.provider = provider
    this.feed = owner.feed
  }

  get context(): MiddlewareContext {
    return this.owner.context
  }

  set context(context: MiddlewareContext) {
    this.owner.context = context
  }

  get principal(): string | undefined {
    return this.owner.principal
  }

  get metadata(): Metadata | undefined {
    return this.owner.metadata
  }

  get request(): CompletionRequest {
    return this.owner.request
  }

  protected get sharesSignal(): boolean {
    return false
  }

  ownFeed(): Feed {
    this.feed = this.owner.ownFeed()
    return this.feed
  }

  getChosenProvider(): number {
    return this.idOf(this.provider)
  }

  protected result(): CompletionResponse {
    return this.reply
  }
}

export class AttemptLayers {
  private readonly owner: ProviderCall
  private readonly calls: AttemptCall[] = []
  private controller: AbortController | undefined
  private ending: { reason: unknown } | undefined

  constructor(owner: ProviderCall) {
    this.owner = owner
  }

  async run(number: number, provider: Provider): Promise<CompletionResponse> {
    const { owner } = this
    const signal = (): AbortSignal => this.signal()
    const isFallback = provider !== owner.setting.provider && owner.plan.alternatives.includes(provider)
    let request: CompletionRequest | undefined
    const attemptOn = (provider: Provider): Attempt => ({
      number,
      provider,
      isFallback,
      principal: owner.principal,
      metadata: owner.context.metadata,
      get request() {
        request ??= snapshot(owner.request)
        return request
      },
      get signal() {
        return signal()
      },
    })
    try {
      return this.take(
        await runAttemptLayers(owner.plan.wrapAttempt, 0, provider, attemptOn, (chosen) => this.send(provider, chosen)),
      )
    } finally {
      this.stop(new DOMException('The attempt has ended', 'AbortError'))
    }
  }

  /** Cuts off the requests that are still under way. */
  stop(reason: unknown): void {
    if (this.ending !== undefined) return
    this.ending = { reason }
    for (const call of this.calls) call.abort(reason)
    this.controller?.abort(reason)
  }

  private signal(): AbortSignal {
    this.controller ??= new AbortController()
    if (this.ending !== undefined) this.controller.abort(this.ending.reason)
    return this.controller.signal
  }

  /** A layer cannot move a request that is bound to its provider from the one that it was `given`. */
  private async send(given: Provider, chosen: Provider): Promise<CompletionResponse> {
    const { owner, calls } = this
    if (this.ending !== undefined) throw this.ending.reason
    if (owner.setting.outlet !== undefined) {
      if (owner.feed?.delivered) throw alreadyStreaming()
      // A stream has one source, so a later request takes the place of an earlier one.
      calls.at(-1)?.abort(new DOMException('A later request has taken its place', 'AbortError'))
      owner.feed?.reset()
    }
    const isBound =
      traitsInForce(owner.request, owner.providerAt(0)).fallback === false ||
      (chosen !== given && wouldDropSetting(owner, [chosen]))
    const call = new AttemptCall(owner, isBound ? given : chosen)
    calls.push(call)
    owner.provider = call.provider
    return call.run(undefined)
  }

  private take(reply: CompletionResponse): CompletionResponse {
    const { owner, calls } = this
    if (this.ending !== undefined) return reply
    const source = calls.findLast((call) => call.reply === reply)
    if (source !== undefined) owner.provider = owner.setting.draft.provider = source.provider
    if (owner.feed?.delivered) {
      // The reader would take the half that has gone out for the whole.
      if (owner.feed.rest === undefined) throw alreadyStreaming()
    } else if (source !== calls.at(-1)) {
      owner.feed?.reset()
    }
    return reply
  }
}
