import { BUILTIN } from '../brand.js'
import { withCurrentCaller } from '../compose/wrap.js'
import { isRecord } from '../data.js'
import { ConfigurationError, HooklineError, kindOf } from '../errors.js'
import {
  aFunction,
  aName,
  aNumber,
  anInteger,
  anObject,
  aProvider,
  aSignal,
  aString,
  checkOptions,
  checkValue,
  either,
  oneOf,
  required,
  rule,
} from '../options.js'
import { type Listed, type MiddlewareList, Plan } from '../pipeline/plan.js'
import { messagesProblem } from '../pipeline/shapes.js'
import { aStore, type Store } from '../stores/store.js'
import { iterate } from '../stream/channel.js'
import { aResume } from '../tool-call/approval/decisions.js'
import type { Output } from '../tools/schema.js'
import { checkTools, type Tool, type ToolList, toolsByName } from '../tools/tool.js'
import type { Message, Provider, Schema } from '../types.js'
import { type MemoryOptions, memoryMiddleware } from './memory.js'
import { aSchema } from './output.js'
import { type AgentEvent, type AgentResult, Run, type RunOptions, type Setup } from './run.js'

export interface AgentOptions {
  /** The model. */
  provider: Provider
  /** Middleware may bring more. Two tools of one name are an error. */
  tools?: ToolList
  /** Sent as the first message. */
  systemPrompt?: string
  /** Runs round every model call and tool call. */
  middleware?: MiddlewareList
  /** The most model calls in one run. Default 10. */
  maxIterations?: number
  /** Sent with each request. */
  temperature?: number
  /** The most tokens in each reply. */
  maxTokens?: number
  /** Further fields for the provider's own request. */
  providerOptions?: Record<string, unknown>
  /** Limits how much of the history is sent. The result still has all of it. */
  memory?: MemoryOptions
  /** The most tool calls of a turn that run at once. Default: all. */
  toolConcurrency?: number
  /** What a parent calls it, as a sub-agent. */
  name?: string
  /** Tells a parent's model what to delegate to it. */
  description?: string
  /** As a sub-agent with a store, its tasks can run in the background and be continued. */
  store?: Store
}

/** These are checked item by item, with better messages. */
const aList = rule('a list', () => true)

const AGENT_RULES = {
  provider: required(aProvider),
  tools: aList,
  systemPrompt: aString,
  middleware: aList,
  maxIterations: anInteger(1),
  temperature: aNumber,
  maxTokens: anInteger(1),
  providerOptions: anObject,
  memory: anObject,
  toolConcurrency: anInteger(1),
  name: aName,
  description: aString,
  store: aStore,
}

const RUN_RULES = {
  signal: aSignal,
  principal: aName,
  metadata: anObject,
  resume: aResume,
  onStep: aFunction,
  onUsage: aFunction,
  middleware: aList,
  output: aSchema,
  toolChoice: either(
    oneOf('auto', 'none', 'required'),
    rule('`{ name }`', (value) => isRecord(value) && aName.test(value.name)),
  ),
  checkpoint: anObject,
}

/** For `agents()`, which has to know what a sub-agent can reach. */
export let planOf: (agent: Agent) => Plan

/**
 * Calls a model and its tools, through middleware, until the model answers. It keeps nothing between runs.
 *
 * @example
 * const agent = new Agent({ provider, tools: [weather], middleware: [createRetryMiddleware()] })
 * const { content } = await agent.run('What is the weather in Paris?')
 */
export class Agent {
  readonly name: string | undefined
  readonly description: string | undefined
  readonly store: Store | undefined
  /** Replaced whole by each change, so a run under way keeps the one that it began with. */
  #setup: Setup

  static {
    planOf = (agent) => agent.#setup.plan
  }

  constructor(options: AgentOptions) {
    checkOptions('Agent', options, AGENT_RULES)
    const {
      provider,
      memory,
      temperature,
      maxTokens,
      providerOptions,
      maxIterations = 10,
      toolConcurrency = Infinity,
    } = options
    const listed = new Plan('Agent', options.middleware ?? [])
    const plan = memory
      ? new Plan('Agent', [...listed.list, memoryMiddleware(memory, provider, options.store)])
      : listed
    plan.noteUse()
    const tools = [...toolsByName('Agent', [...checkTools('Agent', options.tools ?? []), ...plan.tools]).values()]
    const given = Object.entries({ temperature, maxTokens, providerOptions }).filter(([, value]) => value !== undefined)
    const settings = Object.fromEntries(given)
    this.#setup = { plan, provider, tools, system: undefined, maxIterations, toolConcurrency, memory, settings }
    this.setSystemPrompt(options.systemPrompt ?? '')
    this.name = options.name
    this.description = options.description
    this.store = options.store
  }

  /** Runs until the model answers, or a tool call waits for approval. It never changes `input`. */
  run<S extends Schema>(input: string | readonly Message[], options?: RunOptions<S>): Promise<AgentResult<Output<S>>> {
    try {
      if (options !== undefined) checkOptions('agent.run', options, RUN_RULES)
      return new Run(
        setupFor(this.#setup, options),
        checkedInput(input),
        withCurrentCaller(options ?? {}),
      ).execute() as Promise<AgentResult<Output<S>>>
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /** The same run as events, ending with `done`. Leaving the loop early aborts it. */
  stream<S extends Schema>(
    input: string | readonly Message[],
    options: RunOptions<S> = {},
  ): AsyncIterableIterator<AgentEvent<Output<S>>> {
    checkOptions('agent.stream', options, RUN_RULES)
    // The run starts at the first pull, which may come from another async context.
    const settled = withCurrentCaller(options)
    return iterate<AgentEvent>(async (events, signal) => {
      const data = await new Run(
        setupFor(this.#setup, options),
        checkedInput(input),
        { ...settled, signal },
        events,
      ).execute()
      events.send({ type: 'done', data })
    }, options.signal) as AsyncIterableIterator<AgentEvent<Output<S>>>
  }

  /** Throws if the agent has another tool of that name. */
  addTool(tool: ToolList[number]): void {
    const tools = toolsByName('agent.addTool', [...this.#setup.tools, ...checkTools('agent.addTool', [tool])])
    this.#setup = { ...this.#setup, tools: [...tools.values()] }
  }

  /** Tells whether there was such a tool. */
  removeTool(name: string): boolean {
    const { tools } = this.#setup
    this.#setup = { ...this.#setup, tools: tools.filter((tool) => tool.name !== name) }
    return this.#setup.tools.length < tools.length
  }

  /** Its own tools, and those of its middleware. */
  getTools(): Tool[] {
    return [...this.#setup.tools]
  }

  get systemPrompt(): string | undefined {
    return this.#setup.system?.content
  }

  setSystemPrompt(text: string): void {
    checkValue('agent.setSystemPrompt', 'text', text, required(aString))
    this.#setup = { ...this.#setup, system: text === '' ? undefined : { role: 'system', content: text } }
  }
}

function setupFor(own: Setup, options: RunOptions | undefined): Setup {
  const setup = extended(own, options?.middleware)
  const choice = options?.toolChoice
  if (choice === undefined || choice === 'auto' || choice === 'none') return setup
  const { tools, plan } = setup
  const mayGainTools = plan.beforeRequest.length + plan.wrapRequest.length > 0
  if (mayGainTools || tools.some(({ name }) => choice === 'required' || name === choice.name)) return setup
  const lack = choice === 'required' ? 'tools' : `tool "${choice.name}"`
  throw new ConfigurationError(`agent.run: \`toolChoice\` cannot be met, because the agent has no ${lack}`)
}

function extended(setup: Setup, middleware: MiddlewareList | undefined): Setup {
  if (middleware === undefined) return setup
  const identityOf = (item: Listed): object => item[BUILTIN] ?? item
  const known = new Set(setup.plan.list.map(identityOf))
  const isNew = (item: Listed): boolean => known.size < known.add(identityOf(item)).size
  const added = new Plan('agent.run', middleware).list.filter(isNew)
  if (added.length === 0) return setup
  const brought = added.flatMap(({ name, tools }) => checkTools(name, tools ?? []))
  const tools = [...toolsByName('agent.run', [...setup.tools, ...brought]).values()]
  const plan = new Plan('agent.run', [...setup.plan.list, ...added])
  plan.noteUse()
  return { ...setup, plan, tools }
}

function checkedInput(input: string | readonly Message[]): string | Message[] {
  if (typeof input === 'string') return input
  const problem = Array.isArray(input)
    ? messagesProblem(input)
    : `it must be a string or an array of messages, not ${kindOf(input)}`
  if (problem !== undefined) throw new HooklineError('INVALID_REQUEST', `The agent's input is malformed: ${problem}`)
  return input.slice()
}
