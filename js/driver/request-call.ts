/** The effects on a request and its reply, whoever ends up calling the provider. */

import { load, save } from '../data.js'
import { HooklineError, kindOf } from '../errors.js'
import { native } from '../native.js'
import { runHooks } from '../pipeline/hooks.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import { argumentsProblem, FINISH_REASONS, invalidReply, responseProblem } from '../pipeline/shapes.js'
import type { CompletionRequest, CompletionResponse, Message, Provider } from '../types.js'
import { Call, split } from './call.js'
import { providerIdentity } from './fingerprint.js'
import { measure } from './request-size.js'
import type { Answer, Effect, Numbers } from './task.js'
import { Vault } from './vault.js'

const { Reply, Size } = native.AnswerKind

export abstract class RequestCall<T> extends Call<T> {
  reply!: CompletionResponse
  /** The provider that attempts go to. */
  protected abstract provider: Provider
  vault: Vault | undefined
  private hooksRun = 0

  abstract override get context(): MiddlewareContext
  abstract override set context(context: MiddlewareContext)
  /** The request as it would be sent. */
  abstract get request(): CompletionRequest
  protected abstract fingerprint(): string | undefined
  protected abstract redact(rewrite: (messages: Message[]) => Message[]): void

  protected override perform(effect: Effect, number: number): Answer | Promise<Answer> {
    switch (effect) {
      case 'BeforeRequest': {
        const all = this.plan.beforeRequest
        const steps = number - this.hooksRun === all.length ? all : all.slice(this.hooksRun, number)
        this.hooksRun = number
        return this.whenDone(runHooks('beforeRequest', steps, this.context, undefined, this), this.takeContext)
      }
      case 'AfterResponse':
        return this.whenDone(
          runHooks('afterResponse', this.plan.afterResponse, this.reply, this.context, this),
          this.replace,
        )
      case 'Fingerprint':
        return this.cacheKey(number)
      case 'SaveReply':
        return save(this.reply)
      case 'LoadReply':
        return this.takeReply({ ...(load(this.text()) as CompletionResponse), cached: true })
      case 'Scope': {
        const key = this.userKey(number, 'per')
        return key === '' ? undefined : key
      }
      case 'MeasureRequest':
        return [Size, ...measure(this.request)]
      case 'DescribeProvider': {
        const { id, model, name } = this.provider
        const names = [id, model, name].filter((each) => typeof each === 'string').map((each) => each.toWellFormed())
        return JSON.stringify({ identity: providerIdentity(this.provider).toWellFormed(), names })
      }
      case 'Redact': {
        const [position, keep] = split(number)
        const vault = this.vault ?? new Vault()
        const { scan } = this.plan.builtinAt(position)
        if (scan) this.redact((messages) => vault.redact(messages, scan, this.principal ?? '', keep))
        this.vault = vault
        return undefined
      }
      case 'Restore':
        return this.replace(this.vault?.restore(this.reply) ?? this.reply)
      default:
        return super.perform(effect, number)
    }
  }

  /** Checks a reply, keeps it, and reduces it to what the engine needs. */
  protected takeReply(reply: CompletionResponse): Numbers {
    const problem = responseProblem(reply)
    if (problem !== undefined) throw invalidReply(this.provider, problem)
    this.reply = reply
    const { usage, finishReason, cached, toolCalls } = reply
    const garbled = toolCalls?.some(argumentsProblem)
    const flags = FINISH_REASONS.indexOf(finishReason) + (cached ? 8 : 0) + (garbled ? 16 : 0)
    return [Reply, usage?.promptTokens ?? -1, usage?.completionTokens ?? 0, flags]
  }

  protected replace(reply: CompletionResponse): undefined {
    this.reply = reply
  }

  protected summarize(isEnd: boolean, content: boolean): object {
    if (isEnd) return { content: this.reply.content.toWellFormed() }
    const { messages, tools } = this.request
    return {
      provider: String(this.provider.name).toWellFormed(),
      messages: messages.length,
      tools: tools?.length ?? 0,
      content: content ? messages.at(-1)?.content.toWellFormed() : undefined,
    }
  }

  private takeContext(context: MiddlewareContext): undefined {
    this.context = context
  }

  /** A `keyFn` replaces only the request's part, so it cannot merge providers or principals. */
  private cacheKey(position: number): string | undefined {
    const isCustom = this.plan.builtinAt(position).key !== undefined
    const request = isCustom ? this.userKey(position, 'keyFn') : this.fingerprint()
    if (request === undefined) return undefined
    let scope = providerIdentity(this.provider)
    for (const fallback of this.plan.fallbacks) scope = `${scope.length}:${scope}${providerIdentity(fallback)}`
    const { principal } = this
    return `${scope.length}:${scope}${principal?.length ?? -1}:${principal ?? ''}${isCustom ? 'K' : 'R'}${request}`
  }

  private userKey(position: number, option: string): string | undefined {
    const key = this.plan.builtinAt(position).key?.(this.context) ?? undefined
    if (key === undefined || typeof key === 'string') return key
    const message = `Middleware "${this.plan.list[position]?.name}": ${option} must return a string, not ${kindOf(key)}`
    throw new HooklineError('INVALID_HOOK_RESULT', message)
  }
}
