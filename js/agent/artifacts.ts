/** What tools produce besides their results. */

import { copy, save } from '../data.js'
import { aName, anObject, aString, checkOptions, required } from '../options.js'
import { chainOf, type ToolChain } from '../tools/chain.js'
import type { ToolCallInfo } from '../tools/tool.js'

export interface Artifact {
  name: string
  content: string
  metadata?: Record<string, unknown>
}

const RULES = { name: required(aName), content: required(aString), metadata: anObject }

/** By the `identityOf` their call. */
const PRODUCED = new WeakMap<object, Artifact[]>()

/** The chain of the call that was made first, where one call leads through bridges into others. */
export function outermost(chain: ToolChain): ToolChain {
  return chain.site.outer === undefined ? chain.root : outermost(chain.site.outer)
}

/** An object that stands for one whole tool call: its task, if it has one. */
export function identityOf(chain: ToolChain): object {
  const root = outermost(chain)
  return root.task ?? root
}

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
  const chain = chainOf(call)
  if (chain === undefined) return
  const produced = artifactsOf(chain)
  produced.push(copy(artifact))
  PRODUCED.set(identityOf(chain), produced)
}

export const artifactsOf = (chain: ToolChain): Artifact[] => PRODUCED.get(identityOf(chain)) ?? []

export function takeArtifacts(task: object, into: Artifact[]): void {
  const produced = PRODUCED.get(task)
  if (produced !== undefined) into.splice(0, into.length, ...mergeArtifacts(into, produced))
}

export function mergeArtifacts(earlier: readonly Artifact[], later: readonly Artifact[]): Artifact[] {
  return [...new Map([...earlier, ...later].map((artifact) => [artifact.name, artifact])).values()]
}

/** Without any metadata that a store could not give back. */
export const storable = (artifacts: readonly Artifact[]): Artifact[] =>
  artifacts.map((each) => (save(each) === undefined ? { name: each.name, content: each.content } : each))
