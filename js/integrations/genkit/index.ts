/** `hookline/genkit`: hookline's middleware as Genkit middleware. */

import { randomUUID } from 'node:crypto'
import {
  type GenerateResponseChunkData as Chunk,
  type GenerateMiddlewareDef,
  type Genkit,
  generateMiddleware,
  type MiddlewareRef,
  type GenerateResponseData as Reply,
  type ToolAction,
  tool,
} from 'genkit'
import type { ModelAction } from 'genkit/model'
import {
  Adapter,
  type AdapterOptions,
  Check,
  Data,
  type Ending,
  iterate,
  Messages,
  type Reading,
  Tools,
  type TranslatedRequest,
  type Via,
} from '../../adapter/index.js'
import { ConfigurationError, type MiddlewareList, type Provider, type Schema, toJsonSchema } from '../../index.js'
import { unreached } from '../unreached.js'
import { refusalOf } from './blocks.js'
import { attempt, reachClients } from './clients.js'
import { CODEC, chunkWriter, readChunk } from './reply.js'
import { FORM, readRequest, writeRequest } from './request.js'
import { actionOf, aGenkit, instanceId, readMember, targetOf } from './target.js'
import { denyResponded, type Run, runTool } from './tools.js'

Check.peers('hookline/genkit', 'genkit')

export { wrapGenkitEmbedder } from './embedder.js'
export type { AdapterOptions }

const WHERE = 'toGenkitMiddleware'

type Ai = Pick<Genkit, 'registry' | 'currentContext'>

/** Genkit's `fallback` calls its other models directly, past the middleware that are listed after it. */
function checkOrder(use: readonly { name: string }[] = [], own: string | undefined): void {
  const names = use.map(({ name }) => name)
  if (!names.slice(0, Math.max(names.indexOf(own ?? ''), 0)).includes('fallback')) return
  throw new ConfigurationError(`${WHERE}: list it before Genkit's \`fallback\`, whose other models would bypass it`)
}

/** The hooks of one `generate` call. Only the `generate` hook is told the model, and the signal that tools need. */
function hooksFor(
  adapter: Adapter,
  ai: Ai,
  id: string | undefined,
  tools: ToolAction[],
  name?: string,
): GenerateMiddlewareDef {
  const metadata = adapter.newMetadata()
  const once: typeof attempt = adapter.ownsAttempts ? attempt : (_, send) => send()
  let modelName = ''
  let abortSignal: AbortSignal | undefined
  const optionsWith = (signal: AbortSignal | undefined) => {
    const options = adapter.callOptions(ai.currentContext(), signal)
    options.metadata ??= metadata
    return options
  }
  const run: Run = {
    adapter,
    thread: randomUUID(),
    options: () => optionsWith(abortSignal),
    messages: [],
    async definitionOf(name) {
      const action = (await ai.registry.lookupAction(`/tool/${name}`))?.__action
      const schema = (action?.inputSchema ?? action?.inputJsonSchema) as Schema | undefined
      return { description: action?.description, schema }
    },
  }
  const hooks: GenerateMiddlewareDef = {
    tools,
    async generate(envelope, context, next) {
      checkOrder(envelope.request.use, name)
      modelName = envelope.request.model ?? ''
      run.messages = envelope.request.messages
      abortSignal = context.abortSignal
      if (adapter.asksApproval) await denyResponded(run, envelope.request.resume?.respond)
      return next(envelope, context)
    },
    async model(given, context, next) {
      const history = Messages.snapshot(given.messages, FORM)
      const native = {
        ...given,
        messages: history.messages,
        config: Data.copy(given.config),
        docs: Data.copy(given.docs),
      }
      const source = readRequest(native)
      const instance = id ?? instanceId(ai)
      const target = targetOf(instance, modelName, native.config)
      const targetOfMember = (member: object) => {
        const model = readMember(member, modelName, native.config)
        const other = model && targetOf(instance, model.name, model.config)
        return Data.equals(other, target) ? target : other
      }
      const exchange = {
        codec: CODEC,
        target,
        targetOfMember,
        request: source,
        settings: () => [native.config],
        thread: run.thread,
        options: optionsWith(context.abortSignal),
      }
      const send = (
        request: TranslatedRequest,
        signal: AbortSignal | undefined,
        via: Via,
        onChunk?: (chunk: Chunk) => void,
      ) =>
        once(via, async () => {
          const written = writeRequest(request, source, native, history)
          const options = { ...context, abortSignal: signal, onChunk }
          const model = via.member && readMember(via.member, modelName, written.config)
          if (model === undefined) return next(written, options)
          const sent = { ...written, config: model.config }
          return model.name === modelName ? next(sent, options) : (await actionOf(ai.registry, model))(sent, options)
        })
      if (adapter.ownsAttempts) await reachClients()
      const { onChunk } = context
      if (onChunk === undefined) return adapter.complete(exchange, send)
      const open = (request: TranslatedRequest, signal: AbortSignal | undefined, via: Via) =>
        iterate<Reading<Chunk> | Ending<Reply, Chunk>>(async (sink) => {
          sink.send({ reply: await send(request, signal, via, (chunk) => sink.send(readChunk(chunk))) })
        }, signal)
      return adapter.pump(exchange, open, chunkWriter(onChunk))
    },
  }
  const isWatched = adapter.seesTools || tools.length > 0
  hooks.tool = async (part, context, next) =>
    refusalOf(part) ?? (isWatched ? runTool(run, part, context, next) : next(part, context))
  return hooks
}

/**
 * Makes hookline middleware an item for Genkit's `use`. It covers model calls and tool calls, and brings the
 * middleware's tools.
 *
 * @example
 * const guarded = toGenkitMiddleware([createCacheMiddleware(), createRetryMiddleware()])
 * await ai.generate({ prompt: 'Hello', use: [guarded] })
 */
export function toGenkitMiddleware(middleware: MiddlewareList, options: AdapterOptions = {}): MiddlewareRef {
  const adapter = new Adapter(WHERE, middleware, options)
  const { id } = options
  // Genkit registers them anew for each call, and logs an error for an object that it has registered before.
  const tools = (): ToolAction[] =>
    adapter.tools.map((own) =>
      tool({ name: own.name, description: own.description, inputJsonSchema: toJsonSchema(own) }, (args) =>
        Tools.execute(own, args),
      ),
    )
  // Genkit finds middleware by name, so that two lists with one name would both run the first.
  const name = `hookline-${randomUUID()}`
  return generateMiddleware({ name }, ({ ai }) => hooksFor(adapter, ai, id, tools(), name))()
}

/**
 * Defines a model on `ai` that `provider` answers for, such as a test's script.
 *
 * @example
 * await ai.generate({ model: toGenkitModel(ai, scriptedProvider(['Hello'])), prompt: 'Hi' })
 */
export function toGenkitModel(ai: Genkit, provider: Provider): ModelAction {
  const where = 'toGenkitModel'
  Check.value(where, 'ai', ai, Check.required(aGenkit))
  const adapter = new Adapter(where, [], Adapter.answeredBy(where, provider))
  // Genkit finds a model by its name, which no other may have.
  const name = `${provider.name}-${randomUUID()}/${provider.model ?? provider.name}`
  const supports = {
    multiturn: true,
    media: true,
    tools: true,
    toolChoice: true,
    systemRole: true,
    constrained: 'all',
  } as const
  return ai.defineModel(
    { apiVersion: 'v2', name, supports },
    (request, { abortSignal, streamingRequested, sendChunk }) => {
      const { model } = hooksFor(adapter, ai, undefined, []) as Required<GenerateMiddlewareDef>
      return model(request, { abortSignal, onChunk: streamingRequested ? sendChunk : undefined }, unreached)
    },
  )
}
