/** What tells one Genkit model from another, and the members of a pool. */

import type { Genkit } from 'genkit'
import type { ModelAction } from 'genkit/model'
import { Check, Data, Identity, type Target } from '../../adapter/index.js'
import { ConfigurationError } from '../../index.js'

type Config = Record<string, unknown> | undefined

export const aGenkit = Check.rule(
  'a Genkit instance',
  (given) => typeof (given as Genkit | null)?.defineModel === 'function',
)

/** A plugin keeps its endpoint to itself, so a model is known by its name and by the Genkit instance that has it. */
export function instanceId({ registry }: Pick<Genkit, 'registry'>): string {
  let root = registry
  while (root.parent !== undefined) root = root.parent
  return Identity.ofObject(root)
}

/** `instance` names the Genkit instance that has the model. */
export function targetOf(instance: string, modelName: string, config: Config): Target {
  const { apiKey, version } = config ?? {}
  const slash = modelName.indexOf('/')
  return {
    name: slash < 0 ? 'genkit' : modelName.slice(0, slash),
    model: typeof version === 'string' ? version : modelName.slice(slash + 1),
    id: `${instance}:${modelName}${typeof version === 'string' ? `:${version}` : ''}`,
    credential: apiKey ? Identity.of({ apiKey }).credential : undefined,
  }
}

interface Member {
  name: string
  config: Config
  action?: ModelAction
}

/** A model or a reference to one, with its config laid over the call's. The call's key stays with the call's model. */
export function readMember(member: object, modelName: string, config: Config): Member | undefined {
  const action = typeof member === 'function' ? (member as ModelAction) : undefined
  const isReference = Data.isRecord(member) && typeof member.withConfig === 'function' && !('invoke' in member)
  const name = isReference ? member.name : action?.__action.name
  if (typeof name !== 'string') return undefined
  const { config: own, version } = (isReference ? member : {}) as { config?: Config; version?: string }
  const inherited = name === modelName ? config : Data.restOf(Identity.withoutKeys(config ?? {}), 'version')
  return { name, action, config: { ...inherited, ...(version && { version }), ...own } }
}

export async function actionOf(registry: Genkit['registry'], { name, action }: Member): Promise<ModelAction> {
  const found = action ?? ((await registry.lookupAction(`/model/${name}`)) as ModelAction | undefined)
  if (found === undefined) throw new ConfigurationError(`createPoolMiddleware: Genkit has no model "${name}"`)
  return found
}
