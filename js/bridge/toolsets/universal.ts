import { aFunction, checkOptions, required } from '../../options.js'
import type { Middleware } from '../../pipeline/middleware.js'
import { ownChain } from '../../tool-call/call-info.js'
import type { Schema } from '../../tools/schema.js'
import type { Invocation } from '../outputs/invocation.js'
import type { OutputStream } from '../outputs/writers.js'
import { makeDefinition, SPEC_RULES } from './definition.js'
import { Context, Layer } from './layer.js'
import type { LayerContext, MiddlewareDefinition, MiddlewareSpec, ParametersOf } from './types.js'

type Args = Record<string, unknown>

export interface UniversalContext<Parameters> extends LayerContext<Parameters> {
  /** The arguments, with `stdin` if the command has it. */
  readonly input: Args
  readonly stdout: OutputStream
  readonly stderr: OutputStream
  /** Calls the same command beneath. The outputs pass through. */
  next(input?: Args): Promise<unknown>
  /** Gives the call under way, to rewrite its outputs. */
  start(input?: Args): Invocation
}

export interface UniversalSpec<S extends Schema | undefined> extends MiddlewareSpec<S> {
  handle(context: UniversalContext<ParametersOf<NoInfer<S>>>): unknown
}

/**
 * Defines middleware that works with any tool.
 *
 * @example
 * const audit = defineUniversalMiddleware({
 *   name: 'audit',
 *   handle(ctx) {
 *     console.log(ctx.toolName, ctx.commandPath)
 *     return ctx.next(ctx.input)
 *   },
 * })
 * bridge.use(audit())
 */
export function defineUniversalMiddleware<S extends Schema | undefined = undefined>(
  spec: UniversalSpec<S>,
): MiddlewareDefinition<S> {
  checkOptions('defineUniversalMiddleware', spec, { ...SPEC_RULES, handle: required(aFunction) })
  const what = `The middleware "${spec.name}"`
  const install = (parameters: unknown): Middleware => {
    const installation = { name: spec.name, parameters, keepsErrors: true }
    const handle: Middleware['handle'] = (name, input, _role, next, call) => {
      const layer = new Layer(installation, name, ownChain(call, what)?.find(name), next, call)
      const context = Object.assign(new Context(layer), {
        input,
        next: (args = input) => layer.forward(name, args),
        start: (args = input) => layer.start(name, args),
      })
      return layer.run(() => spec.handle(context as UniversalContext<ParametersOf<S>>))
    }
    return { name: spec.name, handle }
  }
  return makeDefinition(spec, { install })
}
