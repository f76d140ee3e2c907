import { Agent, addArtifact, agents, defineTool } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { calling } from '../approval/fixtures'

export function subAgent(name, replies, options = {}) {
  const provider = scriptedProvider(replies)
  return Object.assign(new Agent({ provider, name, ...options }), { requests: provider.requests })
}

export function orchestrator(replies, options, more = []) {
  return subAgent('orchestrator', replies, { middleware: [agents(options), ...more] })
}

/** Calls one tool in a run of a new orchestrator, and gives the tool's result. */
export async function use(options, name, args, runOptions) {
  const { toolResults } = await orchestrator([calling([name, args]), 'Done.'], options).run('Go', runOptions)
  if (toolResults[0].error !== undefined) throw new Error(toolResults[0].error)
  return toolResults[0].result
}

export const resultsOf = ({ toolResults }) => toolResults.map(({ result }) => result)

/** The task ids that the model has been given so far. */
export const taskIdsIn = ({ messages }) =>
  messages.filter(({ role }) => role === 'tool').flatMap(({ content }) => JSON.parse(content).taskId ?? [])

export const report = defineTool({
  name: 'report',
  description: 'Writes a report',
  parameters: { type: 'object' },
  execute: ({ name = 'report.md', content = 'Findings' }, call) => addArtifact(call, { name, content }),
})
