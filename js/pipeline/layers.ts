/** Runs the layers round a model call, and those round an attempt. The first is outermost. */

import { isRecord } from '../data.js'
import { kindOf } from '../errors.js'
import { aProvider } from '../options.js'
import type { CompletionResponse, Provider } from '../types.js'
import { accept, keepPrincipal, misuse } from './hooks.js'
import type { Attempt, Middleware, MiddlewareContext } from './middleware.js'
import type { Step } from './plan.js'
import { contextProblem } from './shapes.js'

type Reply = Promise<CompletionResponse>

/** A layer that returns nothing gives what its latest call of `next` does. */
function replyOf(
  hook: 'wrapRequest' | 'wrapAttempt',
  owner: Middleware,
  returned: unknown,
  latest: Reply | undefined,
): CompletionResponse | Reply {
  if (returned !== undefined) return accept<CompletionResponse>(hook, owner, returned)
  if (latest === undefined) throw misuse(owner, `${hook} neither called next nor returned a response`)
  return latest
}

/** Runs the `wrapRequest` layers from `at` inwards, and then `core`. */
export async function runRequestLayers(
  steps: Step<'wrapRequest'>[],
  at: number,
  context: MiddlewareContext,
  core: (context: MiddlewareContext) => Reply,
): Reply {
  const step = steps[at]
  if (step === undefined) return core(context)
  let latest: Reply | undefined
  const next = (given: MiddlewareContext = context): Reply => {
    const problem = given === context ? undefined : contextProblem(given)
    latest = problem
      ? Promise.reject(misuse(step.owner, `wrapRequest passed the wrong kind of value to next: ${problem}`))
      : runRequestLayers(steps, at + 1, keepPrincipal(given, context), core)
    return latest
  }
  const returned = await step.hook.call(step.owner, context, next)
  return replyOf('wrapRequest', step.owner, returned, latest)
}

/** Runs the `wrapAttempt` layers from `at` inwards, and then `send`. */
export async function runAttemptLayers(
  steps: Step<'wrapAttempt'>[],
  at: number,
  provider: Provider,
  attemptOn: (provider: Provider) => Attempt,
  send: (provider: Provider) => Reply,
): Reply {
  const step = steps[at]
  if (step === undefined) return send(provider)
  let latest: Reply | undefined
  const next = (options: { provider?: Provider } = {}): Reply => {
    const problem = choiceProblem(options)
    latest = problem
      ? Promise.reject(misuse(step.owner, `wrapAttempt passed the wrong kind of value to next: ${problem}`))
      : runAttemptLayers(steps, at + 1, options.provider ?? provider, attemptOn, send)
    // A request that the layer has left behind is cut off, and nobody may be listening.
    latest.catch(() => {})
    return latest
  }
  const returned = await step.hook.call(step.owner, attemptOn(provider), next)
  return replyOf('wrapAttempt', step.owner, returned, latest)
}

function choiceProblem(options: unknown): string | undefined {
  if (!isRecord(options) || aProvider.test(options)) return `it must be \`{ provider }\`, not ${kindOf(options)}`
  const { provider } = options
  if (provider === undefined || aProvider.test(provider)) return undefined
  return `\`provider\` must be ${aProvider.expected}, not ${kindOf(provider)}`
}
