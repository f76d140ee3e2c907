import type { Model } from '@openai/agents'
import { Adapter } from '../../adapter/index.js'
import type { Provider } from '../../index.js'
import { unreached } from '../unreached.js'
import { wrapModel } from './model.js'

/**
 * A model for the OpenAI Agents SDK that `provider` answers for, such as a test's script.
 *
 * @example
 * await run(new Agent({ name: 'Assistant', model: toAgentsModel(scriptedProvider(['Hello'])) }), 'Hi')
 */
export function toAgentsModel(provider: Provider): Model {
  const options = Adapter.answeredBy('toAgentsModel', provider)
  const model = wrapModel({ getResponse: unreached, getStreamedResponse: unreached }, [], options)
  // Where the SDK's own models have their name, and `wrapModel` looks for it.
  return Object.assign(model, { _model: provider.model })
}
