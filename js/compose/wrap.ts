import { ModelCall, type Setting } from '../driver/model-call.js'
import { distinguish } from '../driver/provider.js'
import { aName, anObject, aProvider, aSignal, checkValue, required } from '../options.js'
import { Draft } from '../pipeline/draft.js'
import { currentMetadata } from '../pipeline/metadata.js'
import type { Plan } from '../pipeline/plan.js'
import { currentPrincipal } from '../pipeline/principal.js'
import { invalidRequest, requestProblem } from '../pipeline/shapes.js'
import { iterate } from '../stream/channel.js'
import type { CallOptions, CompletionRequest, Provider, StreamChunk } from '../types.js'

/** It streams even if the provider inside cannot. */
export type WrappedProvider = Provider & Required<Pick<Provider, 'stream'>>

/** An empty or numeric principal would put different callers under one key. */
export function checkCallOptions(where: string, { signal, principal, metadata }: CallOptions): void {
  if (signal !== undefined) checkValue(where, 'signal', signal, aSignal)
  if (principal !== undefined) checkValue(where, 'principal', principal, aName)
  if (metadata !== undefined) checkValue(where, 'metadata', metadata, anObject)
}

/** The options, with what `withPrincipal` and `withMetadata` give where they have none. */
export function withCurrentCaller<T extends CallOptions>(options: T): T {
  const principal = options.principal ?? currentPrincipal()
  const metadata = options.metadata ?? currentMetadata()
  const named = principal === options.principal || principal === undefined ? options : { ...options, principal }
  return metadata === options.metadata || metadata === undefined ? named : { ...named, metadata }
}

/** What a model call through `plan` starts from. The request gains the tools that the middleware bring. */
export function settingFor(plan: Plan, provider: Provider, request: CompletionRequest, options: CallOptions): Setting {
  const problem = requestProblem(request)
  if (problem !== undefined) throw invalidRequest(problem)
  checkCallOptions(provider.name, options)
  if (plan.tools.length > 0) {
    const own = request.tools ?? []
    request = {
      ...request,
      tools: [...own, ...plan.tools.filter((tool) => !own.some(({ name }) => name === tool.name))],
    }
  }
  return { plan, provider, draft: new Draft(plan, request, options), isBorrowed: plan.order.decidesModel }
}

export function wrapProvider(plan: Plan, provider: Provider): WrappedProvider {
  checkValue('wrap', 'provider', provider, required(aProvider))
  plan.noteUse()
  const wrapper: WrappedProvider = {
    name: provider.name,
    id: provider.id,
    model: provider.model,
    credential: provider.credential,
    url: provider.url,
    traits: provider.traits?.bind(provider),
    complete(request, options = {}) {
      try {
        return new ModelCall(settingFor(plan, provider, request, withCurrentCaller(options))).run(options.signal)
      } catch (error) {
        return Promise.reject(error)
      }
    },
    stream(request, given = {}) {
      // The stream may be read outside the scope in which it was made.
      const options = withCurrentCaller(given)
      checkCallOptions(provider.name, options)
      return iterate<StreamChunk>((sink, signal) => {
        const setting = settingFor(plan, provider, { ...request, stream: true }, { ...options, signal })
        return ModelCall.streamed(setting, sink).runStreamed(signal)
      }, options.signal)
    },
  }
  distinguish(
    wrapper,
    provider,
    plan.hasModelHooks || plan.order.hasGuardrails || plan.alternatives.length > 0 || plan.tools.length > 0,
  )
  return wrapper
}
