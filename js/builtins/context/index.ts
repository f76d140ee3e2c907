import { factsOf } from '../../driver/provider.js'
import type { Rewritable } from '../../driver/request-call.js'
import { measure } from '../../driver/request-size.js'
import { native } from '../../native.js'
import { anInteger, aProvider, checkOptions } from '../../options.js'
import { invalidRequest, requestProblem } from '../../pipeline/shapes.js'
import type { ContextEffects } from '../../protocol.js'
import { aStore, handleOf, type Store } from '../../stores/store.js'
import type { CompletionRequest, Provider } from '../../types.js'
import { asMiddleware, MODEL_HOOKS, type ModelBuiltin, makeBuiltin } from '../builtin.js'
import { Conversations } from './conversation.js'
import { Edit } from './edit.js'
import { isRecall, recallTool } from './recall.js'
import { refusingCopies } from './stubs.js'
import { summarize } from './summary.js'

export interface ContextOptions {
  /** The window to stay within, for messages, tools and reply together. Default: the model's own. */
  maxTokens?: number
  /** A model that sums up the oldest steps. Without one, they leave only an index. */
  summarize?: Provider
  /** Keeps summaries for other processes and for restarts. Nothing else needs storing. */
  store?: Store
}

/**
 * Keeps the requests of a long run cheap and within the model's window. It marks them for the vendor's prompt cache, and
 * leaves out old detail when that pays. The model gets any of it back with the tool `recall`, and your history is untouched.
 *
 * @example
 * const agent = new Agent({ provider, tools, middleware: [createContextMiddleware()], maxIterations: 1000 })
 */
export function createContextMiddleware(options: ContextOptions = {}): ModelBuiltin {
  checkOptions('createContextMiddleware', options, { maxTokens: anInteger(1), summarize: aProvider, store: aStore })
  return contextEngine(options, true)
}

/** Unless it `economizes`, it has no tool and sets no marks, and edits only a request that would not fit. */
export function contextEngine(options: ContextOptions & { maxMessages?: number }, economizes: boolean): ModelBuiltin {
  const { maxTokens, maxMessages, summarize: summariser, store } = options
  const conversations = new Conversations()
  const edits = new WeakMap<Rewritable, Edit>()
  const editOf = (call: Rewritable): Edit => edits.get(call) as Edit
  const effects: ContextEffects<Rewritable> = {
    openConversation(call) {
      const { messages, tools, maxTokens } = call.request
      const name = Conversations.nameOf(messages, call.principal)
      const offersRecall = economizes && (tools?.some(isRecall) ?? false)
      edits.set(call, new Edit(conversations.find(name, call.anchor), messages, offersRecall))
      return { name, rest: measure({ messages: [], tools, maxTokens }), offersRecall }
    },
    draftRequest: (call, terms) => editOf(call).draft(terms),
    digestMessages: (call, until) =>
      native.digestText(editOf(call).conversation.digest(until) + (call.principal ?? '')),
    writeSummary: (call, earlier, from, until, maxTokens) =>
      summarize(call, summariser as Provider, { messages: editOf(call).messages, earlier, from, until, maxTokens }),
    editRequest(call, summary, reasoningFrom) {
      const edit = editOf(call)
      const written = edit.write(summary, reasoningFrom)
      call.replaceMessages(economizes ? edit.marked(written, call.request) : written)
      call.screen = (delta) => refusingCopies(delta, edit.messages)
    },
    refuseCopiedStubs: (call) =>
      call.replace(refusingCopies(call.reply, edits.get(call)?.messages ?? call.request.messages)),
  }
  const settings = { maxTokens, maxMessages, summarize: summariser && factsOf(summariser), hasStore: Boolean(store) }
  const handle = makeBuiltin('context', settings, store && handleOf(store))
  const middleware = asMiddleware('context', { handle, effects }, MODEL_HOOKS)
  return economizes ? { ...middleware, tools: [recallTool] } : middleware
}

/**
 * Estimates the tokens of a request's messages, tools and images, as the built-ins do. It uses no tokeniser.
 *
 * @example
 * countTokens({ messages: [{ role: 'user', content: 'What is the weather in Paris?' }] })
 */
export function countTokens(request: Pick<CompletionRequest, 'messages' | 'tools'>): number {
  const problem = requestProblem(request)
  if (problem !== undefined) throw invalidRequest(problem)
  const { textTokens, attachments } = measure(request)
  return native.promptTokens(textTokens, attachments)
}
