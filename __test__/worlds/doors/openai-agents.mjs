/** The OpenAI Agents SDK's `Runner`. */

import {
  Agent,
  OpenAIChatCompletionsModel,
  OpenAIResponsesModel,
  RunContext,
  Runner,
  RunState,
  tool,
} from '@openai/agents'
import { wrapModel, wrapTools } from 'hookline/openai-agents'
import { OpenAI } from 'openai'
import { PARAMETERS } from './own-tools.mjs'

/** @type {import('../types.js').Door} */
export default ({ world, list, tools, connection }) => {
  const Model = world.seed % 2 ? OpenAIChatCompletionsModel : OpenAIResponsesModel
  const own = tools.map(({ name, execute }) => tool({ name, description: name, parameters: PARAMETERS, execute }))
  // The Chat Completions model hides its client, so there the id has to tell the accounts apart.
  const id = Model === OpenAIResponsesModel ? 'main' : `main-${connection.apiKey}`
  const model = wrapModel(new Model(new OpenAI(connection), 'main'), list, { id })
  const agent = new Agent({ name: 'Assistant', model, tools: wrapTools(own, list) })

  return async ({ prompt, resumes, stream, signal, principal, read }) => {
    const modelSettings = { maxTokens: world.maxTokens, providerData: principal && { hookline: { principal } } }
    const context = new RunContext({ principal })
    const start = resumes ? await RunState.fromStringWithContext(agent, resumes.saved, context) : prompt
    if (resumes) for (const each of start.getInterruptions()) start[resumes.approved ? 'approve' : 'reject'](each)
    const runner = new Runner({ tracingDisabled: true, modelSettings })
    const result = await runner.run(agent, start, { stream, signal, context })
    if (stream) {
      result.completed.catch(() => {})
      await read(result, ({ data }) => data?.type === 'output_text_delta' && data.delta)
      await result.completed
      signal.throwIfAborted()
    }
    if (result.interruptions.length === 0) return { text: result.finalOutput }
    const shown = result.interruptions.map((each) => ({ name: each.name, arguments: JSON.parse(each.arguments) }))
    return { text: '', pause: { saved: result.state.toString(), shown } }
  }
}
