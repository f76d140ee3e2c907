/**
 * Keeps the pauses of a run in its saved state. All that a tool is shown at both the question and the answer is the
 * run's context, and what the SDK saves of that is its approvals. So a pause is noted as an approval of no real tool.
 */

import type { RunContext } from '@openai/agents'

const NAME = 'hookline.pause'

export interface Note {
  pause: string
  callId: string
  toolName: string
}

type Decisions = Record<string, { approved: boolean | string[]; rejected: boolean | string[] }>

const decisionsOf = (context: RunContext): Decisions => context.toJSON().approvals

export function addNote(context: RunContext, note: Note): void {
  const rawItem = { type: 'hosted_tool_call', name: NAME, id: JSON.stringify(note) }
  context.approveTool({ rawItem, name: NAME, toolName: NAME } as never)
}

/** The latest comes last. */
export function notesOf(context: RunContext): Note[] {
  const noted = decisionsOf(context)[NAME]?.approved
  return Array.isArray(noted) ? noted.map((text) => JSON.parse(text) as Note) : []
}

/** The SDK knows a tool in a namespace by a name that the tool is not told. */
export function isRejected(context: RunContext, { callId, toolName }: Omit<Note, 'pause'>): boolean {
  if (context.isToolApproved({ toolName, callId }) === false) return true
  return Object.values(decisionsOf(context)).some(
    ({ rejected }) => Array.isArray(rejected) && rejected.includes(callId),
  )
}
