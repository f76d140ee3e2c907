/** One run of a tool with valid arguments, through the built-ins that stand directly round it. */

import { native } from '../native.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { ToolChain } from '../tools/chain.js'
import type { Tool } from '../tools/tool.js'
import type { Later } from '../wire.js'
import { Call } from './call.js'

/** A built-in's callbacks get this as their call. They may replace `args`, set `value`, or pause the chain. */
export class GuardedRun extends Call<unknown> {
  readonly chain: ToolChain
  readonly tool: Tool
  args: Record<string, unknown>
  value: unknown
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

  async runOrPause(): Promise<unknown> {
    const value = await this.run(this.chain.site.signal)
    if (this.chain.paused !== undefined) throw this.chain.paused
    return value
  }

  runTool(): Later<void> {
    this.release?.()
    let { info } = this.chain
    if (this.plan.order.cancelsTools) {
      const controller = new AbortController()
      this.cancel = (reason) => controller.abort(reason)
      info = this.chain.infoWith(controller.signal)
    }
    return this.whenDone(Promise.resolve(this.tool.execute(this.args, info)), (value) => {
      this.value = value
      return undefined
    })
  }

  protected override ended(): void {
    this.release?.()
  }

  protected result(): unknown {
    return this.value
  }

  summarize(): object {
    return { tool: this.tool.name, toolCallId: this.chain.id }
  }
}
