import { Agent, defineTool, toolApproval } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { z } from 'zod'

/** A tool that records the arguments of each run in `runs`. */
export function recording(name, parameters = z.looseObject({}), execute = () => `${name} done`) {
  const runs = []
  const tool = defineTool({
    name,
    description: name,
    parameters,
    execute(args, call) {
      runs.push(args)
      return execute(args, call)
    },
  })
  return Object.defineProperty(tool, 'runs', { value: runs })
}

export const calling = (...calls) => ({
  toolCalls: calls.map(([name, args = {}, id]) => ({ name, arguments: args, ...(id && { id }) })),
})

export const PAY = calling(['pay', { amount: 5 }])

export const answers = (count = 8) => Array.from({ length: count }, () => 'Done.')

/** An agent whose model first calls `pay`, which needs approval. */
export function payer({ replies = [PAY, ...answers()], execute, parameters, middleware, tools = [], ...options } = {}) {
  const pay = recording('pay', parameters ?? z.object({ amount: z.number() }), execute)
  const provider = scriptedProvider(replies)
  middleware ??= [toolApproval({ approved: ['look'] })]
  return { pay, provider, agent: new Agent({ provider, tools: [pay, ...tools], middleware, ...options }) }
}

export const yes = (paused, fields = {}) => paused.interrupts.map(({ id }) => ({ id, approved: true, ...fields }))
export const no = (paused, fields = {}) => yes(paused, { approved: false, ...fields })
export const approve = (agent, paused, options = {}) => agent.run(paused.messages, { resume: yes(paused), ...options })

export const toolTexts = ({ messages }) => messages.filter(({ role }) => role === 'tool').map(({ content }) => content)

export function deferred() {
  const parts = {}
  const promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }))
  return { promise, ...parts }
}

export const permutations = (items) =>
  items.length < 2
    ? [items]
    : items.flatMap((item, at) => permutations(items.toSpliced(at, 1)).map((rest) => [item, ...rest]))
