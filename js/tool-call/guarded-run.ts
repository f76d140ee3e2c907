/** One run of a tool with valid arguments, through the built-ins that stand round it. See src/engine/tool_run.rs. */

import { load, save } from '../data.js'
import { Call } from '../driver/call.js'
import { native } from '../native.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Rejection, RunCount, RunFacts, ToolRunEffects } from '../protocol.js'
import { type Tool, ToolOutput } from '../tools/tool.js'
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

export class GuardedRun extends Call<unknown> implements ToolRunEffects {
  readonly chain: ToolChain
  readonly tool: Tool
  args: Record<string, unknown>
  value: unknown
  /** What the tool threw, if it paused the call. */
  pausedBy: { error: unknown } | undefined
  /** Called when the tool starts, and when the run ends. */
  release: (() => void) | undefined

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
    const { value, chain } = this
    const artifacts = storable(chain.whole.artifacts ?? [])
    return value instanceof ToolOutput
      ? { result: value.result, parts: value.parts, artifacts }
      : { result: value, artifacts }
  }

  set savedResult({ result, parts, artifacts }: SavedResult) {
    for (const artifact of artifacts) addArtifact(this.chain.info, artifact)
    this.value = parts === undefined ? result : new ToolOutput(result, parts)
  }

  async runOrPause(): Promise<unknown> {
    const value = await this.run(this.chain.site.signal)
    if (this.chain.paused !== undefined) throw this.pausedBy?.error ?? this.chain.paused
    return value
  }

  describeToolRun(): RunFacts {
    return { name: this.tool.name, role: this.chain.role, principal: this.principal }
  }

  writeArguments(): string | undefined {
    return sortedText([this.chain.site.audience ?? 'model', this.args])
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
    const takeValue = (value: unknown): boolean => {
      this.value = value
      return false
    }
    const takeError = (error: unknown): boolean => {
      const isPause = chain.paused !== undefined && (error instanceof ToolPausedError || chain.paused !== earlierPause)
      if (!isPause) throw error
      this.pausedBy = { error }
      return true
    }
    return this.whenDone(Promise.resolve(this.tool.execute(copyArguments(this.args), info)), takeValue, takeError)
  }

  saveResult(): string | undefined {
    return save(this.savedResult)
  }

  loadResult(saved: string): void {
    this.savedResult = load(saved) as SavedResult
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
    const answered = new Set(since.flatMap(({ toolCallId, isError }) => (isError ? [] : (toolCallId ?? []))))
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
