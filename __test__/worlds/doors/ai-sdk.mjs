/** The AI SDK's `generateText` and `streamText`. */

import { createOpenAI } from '@ai-sdk/openai'
import { generateText, stepCountIs, streamText, tool, wrapLanguageModel } from 'ai'
import { toAiSdkMiddleware, wrapAiSdkTools } from 'hookline/ai-sdk'
import { PARAMETERS } from './own-tools.mjs'

globalThis.AI_SDK_LOG_WARNINGS = false

/** @type {import('../types.js').Door} */
export default ({ world, list, tools: given, connection }) => {
  const middleware = toAiSdkMiddleware(list, { id: 'main' })
  const model = wrapLanguageModel({ model: createOpenAI(connection).chat('main'), middleware })
  const own = given.map(({ name, execute }) => [name, tool({ description: name, inputSchema: PARAMETERS, execute })])
  const tools = wrapAiSdkTools(Object.fromEntries(own), list)

  return async ({ prompt, resumes, stream, signal, principal, read }) => {
    const { messages = [{ role: 'user', content: prompt }], ids } = JSON.parse(resumes?.saved ?? '{}')
    const answer = (approvalId) => ({ type: 'tool-approval-response', approvalId, approved: resumes.approved })
    if (ids) messages.push({ role: 'tool', content: ids.map(answer) })
    const call = {
      model,
      messages,
      tools,
      toolsContext: Object.fromEntries(Object.keys(tools).map((name) => [name, { principal }])),
      providerOptions: principal && { hookline: { principal } },
      maxOutputTokens: world.maxTokens,
      maxRetries: 0,
      stopWhen: stepCountIs(10),
      abortSignal: signal,
    }
    const result = stream ? streamText({ ...call, onError() {} }) : await generateText(call)
    if (stream) {
      await read(result.stream, (part) => {
        if (part.type === 'error') throw part.error
        return part.type === 'text-delta' && part.text
      })
      signal.throwIfAborted()
    }
    const text = await result.text
    const asked = (await result.content).filter(({ type }) => type === 'tool-approval-request')
    if (asked.length === 0) return { text }
    const history = [...messages, ...(await result.responseMessages)]
    const saved = JSON.stringify({ messages: history, ids: asked.map(({ approvalId }) => approvalId) })
    const shown = asked.map(({ toolCall }) => ({ name: toolCall.toolName, arguments: toolCall.input }))
    return { text, pause: { saved, shown } }
  }
}
