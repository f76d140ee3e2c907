/** Tells an orchestrator what a sub-agent had done when it stopped without an answer. */

import type { Progress } from '../../agent/progress.js'
import type { Message } from '../../types.js'

const MAX_CHARS = 12_000
const MAX_ITEM_CHARS = 3000

/** A text is given whole or not at all, because redaction would miss a secret that was cut in two. */
const whole = (text: string): string => (text.length <= MAX_ITEM_CHARS ? text : `[${text.length} characters]`)

/** What the sub-agent said, and what its calls gave, since it was last given a task or instructions. */
function notesOf(messages: readonly Message[]): { said: boolean; text: string }[] {
  const work = messages.slice(messages.findLastIndex(({ role }) => role === 'user') + 1)
  const calls = new Map<string | undefined, string>()
  return work.flatMap(({ role, content, toolCalls = [], toolCallId, isError }) => {
    for (const { id, name, arguments: args } of toolCalls) calls.set(id, `${name}(${whole(JSON.stringify(args))})`)
    if (role !== 'tool') return content.trim() ? [{ said: true, text: `It said: ${whole(content)}` }] : []
    return [
      { said: false as boolean, text: `${calls.get(toolCallId)} ${isError ? 'failed' : 'gave'}: ${whole(content)}` },
    ]
  })
}

/** Nothing, if it had called no tool. Where there is too much, its own words and the latest results are kept. */
export function findingsOf({ messages, artifacts }: Progress): string | undefined {
  if (!messages.some(({ toolCalls }) => toolCalls?.length)) return undefined
  const notes = notesOf(messages)
  let room = MAX_CHARS
  const byWorth = notes.toReversed().sort((a, b) => Number(b.said) - Number(a.said))
  const kept = new Set<unknown>()
  for (const note of byWorth) {
    if (note.text.length > room) continue
    room -= note.text.length
    kept.add(note)
  }
  const lines = notes.filter((note) => kept.has(note)).map(({ text }) => `- ${text}`)
  if (kept.size < notes.length) lines.unshift(`- [${notes.length - kept.size} more are left out]`)
  if (artifacts.length > 0) lines.push(`- It made the artifacts ${JSON.stringify(artifacts.map(({ name }) => name))}`)
  const advice = 'To go on from there, continue the task by its taskId.'
  return (lines.length > 0 ? ['Its work so far:', ...lines, advice] : [advice]).join('\n')
}
