/** What tools produce besides their results. */

import { copy, save } from '../data.js'
import { aName, anObject, aString, checkOptions, required } from '../options.js'
import type { ToolCallInfo } from '../tools/tool.js'
import { anyChainOf, ownChain } from './call-info.js'

export interface Artifact {
  name: string
  content: string
  metadata?: Record<string, unknown>
}

const RULES = { name: required(aName), content: required(aString), metadata: anObject }

/**
 * Adds to the `artifacts` of the agent's run that made `call`, in place of any of the same name. The model does not see
 * it. A call that no `Agent` made has nowhere to keep one.
 *
 * @example
 * execute({ text }, call) {
 *   addArtifact(call, { name: 'report.md', content: text })
 *   return 'Saved.'
 * }
 */
export function addArtifact(call: ToolCallInfo, artifact: Artifact): void {
  checkOptions('addArtifact', artifact, RULES)
  const whole = (anyChainOf(call) ?? ownChain(call, '`addArtifact`'))?.whole
  if (whole === undefined) return
  whole.artifacts ??= []
  whole.artifacts.push(copy(artifact))
}

export function takeArtifacts({ artifacts }: { artifacts: Artifact[] | undefined }, into: Artifact[]): void {
  if (artifacts !== undefined) into.splice(0, into.length, ...mergeArtifacts(into, artifacts))
}

export function mergeArtifacts(earlier: readonly Artifact[], later: readonly Artifact[]): Artifact[] {
  return [...new Map([...earlier, ...later].map((artifact) => [artifact.name, artifact])).values()]
}

/** Without any metadata that a store could not give back. */
export const storable = (artifacts: readonly Artifact[]): Artifact[] =>
  artifacts.map((each) => (save(each) === undefined ? { name: each.name, content: each.content } : each))
