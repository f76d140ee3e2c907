/** The messages of a request as subjects of an inspection, and the way back. */

import type { Rewritable } from '../../driver/request-call.js'
import type { Subject } from '../../protocol.js'
import type { Message } from '../../types.js'
import { type Findings, Inspection, subjectOf } from './inspection.js'

const isChecked = ({ role }: Message): boolean => role === 'user' || role === 'tool'
const lastReplyIn = (messages: Message[]): number => messages.findLastIndex(({ role }) => role === 'assistant')

export function subjectsOf(call: Rewritable): Subject[] {
  const subjects: Subject[] = []
  call.rewriteMessages((messages) => {
    const tools = new Map<string | undefined, string>()
    const lastReply = lastReplyIn(messages)
    const lastInput = messages.findLastIndex(({ role }) => role === 'user')
    messages.forEach((message, at) => {
      const { role, content: text, toolCalls = [], toolCallId, isError = false } = message
      for (const { id, name } of toolCalls) tools.set(id, String(name))
      if (!isChecked(message)) return
      // A tool's result was new when the tool ran.
      if (role === 'tool')
        subjects.push(subjectOf('toolResult', text, { tool: tools.get(toolCallId), isNew: false, isError }))
      else subjects.push(subjectOf('input', text, { isNew: at > lastReply, isSuperseded: at < lastInput }))
    })
    return messages
  })
  return subjects
}

/** Gives the message of the first block since the last reply. */
function apply(call: Rewritable, findings: Findings): string | undefined {
  let [subject, blocked]: [number, string?] = [0]
  call.rewriteMessages((messages) => {
    const lastReply = lastReplyIn(messages)
    return messages.map((message, at) => {
      const finding = isChecked(message) ? findings.get(subject++) : undefined
      if (finding === undefined) return message
      if (typeof finding === 'string') return { ...message, content: finding }
      if (at > lastReply) blocked ??= finding.error.message
      const { parts, ...rest } = message
      return { ...rest, content: finding.standIn, ...(message.role === 'tool' && { isError: true }) }
    })
  })
  return blocked
}

export async function checkRequest(call: Rewritable, isParallel: boolean): Promise<string | undefined> {
  const inspection = new Inspection(call, isParallel ? 'request' : 'texts', subjectsOf(call))
  const findings = await call.attend(inspection).inspect()
  const blocked = findings.size > 0 ? apply(call, findings) : undefined
  if (!isParallel) call.noteChecked?.(call.request.messages)
  return blocked
}
