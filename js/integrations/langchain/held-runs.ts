/** Keeps a tool's own result from the run's callbacks, which feed the graph's streams, until the pipeline has seen it. */

import type { CallbackManagerForToolRun } from '@langchain/core/callbacks/manager'

type Ending = Pick<CallbackManagerForToolRun, 'handleToolEnd' | 'handleToolError'>

interface Callable {
  _call?(input: unknown, run?: CallbackManagerForToolRun, config?: unknown): unknown
}

const silent = async (): Promise<void> => {}

/** The runs of one tool call, which has several if it is retried. */
export class HeldRuns {
  private readonly runs: Ending[] = []

  hold<T extends object>(tool: T): T {
    if (!('_call' in tool)) return tool
    const _call: Callable['_call'] = (input, run, config) => {
      if (run !== undefined) {
        this.runs.push({ handleToolEnd: run.handleToolEnd.bind(run), handleToolError: run.handleToolError.bind(run) })
        Object.assign(run, { handleToolEnd: silent, handleToolError: silent, handleToolEvent: silent })
      }
      return (tool as Callable)._call?.(input, run, config)
    }
    return Object.create(tool, { _call: { value: _call } })
  }

  /** Ends the last run as the call has ended. */
  async release(end: { output: unknown } | { error: unknown }): Promise<void> {
    const runs = this.runs.splice(0)
    const last = runs.pop()
    for (const run of runs) await run.handleToolError(new Error('The middleware ran the tool again'))
    await ('output' in end ? last?.handleToolEnd(end.output) : last?.handleToolError(end.error))
  }
}
