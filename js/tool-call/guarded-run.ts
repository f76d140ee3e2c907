/** One run of a tool with valid arguments, through the built-ins that stand round it. See src/engine/tool_run.rs. */

import { BUILTIN } from '../brand.js'
import { load, save } from '../data.js'
import { Call } from '../driver/call.js'
import { StoreError } from '../errors.js'
import { native } from '../native.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Lineage, Rejection, RunCount, RunFacts, ToolRunEffects, Traces } from '../protocol.js'
import { SOURCE, type Tool, ToolOutput } from '../tools/tool.js'
import { ToolError } from '../tools/tool-error.js'
import type { Part } from '../types.js'
import type { Later } from '../wire.js'
import { type Artifact, addArtifact, storable } from './artifacts.js'
import { infoFor } from './call-info.js'
import type { ToolChain } from './chain.js'
import { copyArguments, sortedText } from './checked.js'
import { ToolPausedError } from './site.js'

export interface SavedResult {
  result?: unknown
  parts?: Part[] | undefined
  artifacts: Artifact[]
}

/** For the runs and turns whose sites keep no counters. */
const COUNTERS = new WeakMap<object, Record<string, number>>()

/** The error results, ours and the frameworks', of calls that never reached their tool. */
const NOT_RUN =
  /^(\w*Error: )?(Invalid (arguments|input) for tool|Access denied: tool|(Tool|Rate) limit exceeded: |A person denied)/

const isStream = (value: unknown): boolean => Symbol.asyncIterator in Object(value)

/** A model reads a tool call's error, and must not learn a database's address or user from it. */
function withoutStoreDetails(error: unknown): unknown {
  const summary = error instanceof StoreError ? /^".*?" cannot reach its store/.exec(error.message)?.[0] : undefined
  return summary === undefined ? error : new StoreError('STORE_UNAVAILABLE', summary, { cause: error })
}

export class GuardedRun extends Call<unknown> implements ToolRunEffects {
  readonly chain: ToolChain
  readonly tool: Tool
  args: Record<string, unknown>
  value: unknown
  /** What the tool threw, if it paused the call. */
  pausedBy: { error: unknown } | undefined
  /** Called when the tool starts, and when the run ends. */
  release: (() => void) | undefined
  /** The tool's latest run, which goes on after it is cut off if the tool ignores its signal. */
  private running: Promise<unknown> | undefined
  private isRejected = false
  /** What the call had when the tool last started. */
  private artifactsBefore = 0
  private sideOutputsBefore: number | undefined

  constructor(chain: ToolChain, tool: Tool, args: Record<string, unknown>) {
    super(chain.site.plan, native.Entry.InnerTool, chain.task)
    this.chain = chain
    this.tool = tool
    this.args = args
  }

  get context(): MiddlewareContext {
    return this.chain.site.context
  }

  get principal(): string | undefined {
    return this.chain.site.principal
  }

  /** The result in the form that is stored. */
  get savedResult(): SavedResult {
    return this.resultWith(storable(this.chain.whole.artifacts ?? []))
  }

  private resultWith(artifacts: Artifact[]): SavedResult {
    const { value } = this
    return value instanceof ToolOutput
      ? { result: value.result, parts: value.parts, artifacts }
      : { result: value, artifacts }
  }

  set savedResult({ result, parts, artifacts }: SavedResult) {
    for (const artifact of artifacts) addArtifact(this.chain.info, artifact)
    this.value = parts === undefined ? result : new ToolOutput(result, parts)
  }

  async runOrPause(): Promise<unknown> {
    let value: unknown
    try {
      value = await this.run(this.chain.site.signal)
    } catch (error) {
      // A failure of approval ends the run, and so is read by the program and not by the model.
      throw this.chain.whole.review?.failure === undefined ? withoutStoreDetails(error) : error
    }
    if (this.chain.paused !== undefined) throw this.pausedBy?.error ?? this.chain.paused
    return value
  }

  describeToolRun(): RunFacts {
    const { role, earlierNames, site } = this.chain
    const hasLineage = earlierNames !== undefined || site.outer !== undefined
    return { name: this.tool.name, role, principal: this.principal, hasLineage }
  }

  describeLineage(at: number): Lineage {
    const builtin = this.plan.builtinAt(at)
    const applies = (outer: ToolChain | undefined): boolean =>
      outer !== undefined &&
      ((outer.guarded?.name === this.tool.name && outer.site.plan.list.some((item) => item[BUILTIN] === builtin)) ||
        applies(outer.site.outer))
    const earlierNames = (this.chain.earlierNames ?? []).map((name) => String(name).toWellFormed())
    return { earlierNames, isAppliedOutside: applies(this.chain.site.outer) }
  }

  describeTraces(): Traces {
    const { whole, outputs } = this.chain
    const hasSideOutput = whole.sideOutputs !== this.sideOutputsBefore
    return {
      isApproved: Boolean(whole.review?.approvedRuns.size),
      hasSideOutput,
      hasUsedStreams: (hasSideOutput && outputs !== undefined) || Object.values(this.args ?? {}).some(isStream),
      isRejected: this.isRejected,
      isRunningBeneath: Boolean(this.chain.beneath?.size),
    }
  }

  async awaitTool(): Promise<void> {
    await Promise.allSettled([this.running, ...(this.chain.beneath ?? [])])
  }

  outlastCaller(failure: { error: unknown } | undefined, maxMs: number): Promise<void> {
    if (failure !== undefined) this.settle(Promise.reject(failure.error))
    this.stopped = true
    this.release?.()
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, maxMs).unref()
      void this.awaitTool().then(() => resolve(clearTimeout(timer)))
    })
  }

  writeArguments(): string | undefined {
    const { description, [SOURCE]: source } = this.tool as Tool & { [SOURCE]?: string }
    return sortedText([this.chain.site.audience ?? 'model', description, source, this.args])
  }

  runTool(): Later<boolean> {
    this.release?.()
    const { chain } = this
    let { info } = chain
    if (this.plan.order.cancelsTools) {
      const controller = new AbortController()
      this.cancel = (reason) => controller.abort(reason)
      info = infoFor(chain, controller.signal)
    }
    const earlierPause = chain.paused
    this.isRejected = false
    this.artifactsBefore = chain.whole.artifacts?.length ?? 0
    this.sideOutputsBefore = chain.whole.sideOutputs
    const takeValue = (value: unknown): boolean => {
      this.value = value
      return false
    }
    const takeError = (error: unknown): boolean => {
      const isPause = chain.paused !== undefined && (error instanceof ToolPausedError || chain.paused !== earlierPause)
      this.isRejected = error instanceof ToolError && error.kind !== 'invalid-result' && error.kind !== 'custom-error'
      if (!isPause) throw error
      this.pausedBy = { error }
      return true
    }
    try {
      this.running = chain.noteWork(Promise.resolve(this.tool.execute(copyArguments(this.args), info)))
    } catch (error) {
      return takeError(error)
    }
    return this.whenDone(this.running, takeValue, takeError)
  }

  saveResult(): string | undefined {
    return save(this.resultWith(this.chain.whole.artifacts?.slice(this.artifactsBefore) ?? []))
  }

  loadResult(saved: string): void {
    this.savedResult = load(saved) as SavedResult
    this.chain.whole.isCached = true
  }

  rejectRun({ kind, message }: Rejection): never {
    throw new ToolError(kind, message)
  }

  countInRun(counter: string, change: number): RunCount {
    const { site } = this.chain.whole
    const owner = site.run ?? site.turn ?? site
    const counters = site.counters?.() ?? COUNTERS.get(owner) ?? {}
    COUNTERS.set(owner, counters)
    const key = `tool calls: ${counter}`
    // A run's counters come back from the messages of a pause.
    const count = Math.max(Math.max(Number(counters[key]) || 0, 0) + change, 0)
    counters[key] = count
    const messages = owner === site.turn ? site.context.messages : []
    const since = messages.slice(messages.findLastIndex(({ role }) => role === 'user') + 1)
    const ran = since.filter(({ isError, content }) => !(isError && NOT_RUN.test(content)))
    const answered = new Set(ran.flatMap(({ toolCallId }) => toolCallId ?? []))
    const earlier = since.slice(0, since.findLastIndex(({ role }) => role === 'tool') + 1)
    const calls = earlier.flatMap(({ toolCalls = [] }) => toolCalls.filter(({ id }) => answered.has(id)))
    return { count, earlierCalls: calls.map(({ name }) => name.toWellFormed()) }
  }

  summarize(): object {
    return { tool: this.tool.name, toolCallId: this.chain.id }
  }

  protected override ended(): void {
    this.release?.()
  }

  protected result(): unknown {
    return this.value
  }
}
