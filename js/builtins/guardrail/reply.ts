/** The texts of a reply as subjects of an inspection, and the way back. */

import type { Rewritable } from '../../driver/request-call.js'
import { withFields } from '../../driver/texts.js'
import type { Part } from '../../types.js'
import { Inspection, subjectOf } from './inspection.js'

/** By text, what the checks have made of it. */
export type Passed = Map<string, string>

export const reasoningIn = (parts: Part[] = []): string[] =>
  parts.flatMap((part) => (part.type === 'reasoning' ? part.text : []))

/** Adds `texts` to `passed` once the checks have. */
export function inspectOutput(call: Rewritable, texts: string[], passed: Passed): [Inspection, () => Promise<void>] {
  const subjects = texts.map((text) => subjectOf('output', text))
  const inspection = new Inspection(call, 'texts', subjects)
  const run = async (): Promise<void> => {
    const findings = await inspection.inspect()
    for (const [at, text] of texts.entries()) passed.set(text, (findings.get(at) as string | undefined) ?? text)
  }
  return [inspection, run]
}

/** If any of it has changed, the reasoning loses its provider's data, which is signed and may repeat the text. */
export function withPassedReasoning<T extends { parts?: Part[] }>(body: T, passed: Passed): T {
  const textFor = (text: string): string => passed.get(text) ?? text
  if (reasoningIn(body.parts).every((text) => textFor(text) === text)) return body
  const bare = (part: Part): Part => (part.type === 'reasoning' ? { type: part.type, text: textFor(part.text) } : part)
  return { ...body, parts: body.parts?.map(bare) }
}

/** `passed` has what went through a stream's inspections. */
export async function checkReply(call: Rewritable, passed: Passed = new Map()): Promise<void> {
  const { reply } = call
  const texts = [reply.content, ...reasoningIn(reply.parts)].filter((text) => text !== '' && !passed.has(text))
  if (texts.length > 0) {
    const [inspection, run] = inspectOutput(call, texts, passed)
    call.attend(inspection)
    await run()
  }
  call.replace(withFields(withPassedReasoning(reply, passed), { content: passed.get(reply.content) ?? reply.content }))
}
