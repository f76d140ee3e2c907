/** Genkit's `generate` and `generateStream`. */

import { openAICompatible } from '@genkit-ai/compat-oai'
import { restartTool, z } from 'genkit'
import { genkit } from 'genkit/beta'
import { logger } from 'genkit/logging'
import { toGenkitMiddleware } from 'hookline/genkit'

const inputSchema = z.object({ order: z.string(), note: z.string() })

// Each instance listens for the end of the process.
process.setMaxListeners(0)
logger.init({ debug() {}, info() {}, warn() {}, error() {} })

/** Genkit's own stream rejects a promise that nobody holds, if it fails while nobody is reading. */
function eagerly(stream) {
  const iterator = stream[Symbol.asyncIterator]()
  let next = iterator.next()
  const pulls = [next]
  const keepPulling = async () => {
    while (!(await next).done) {
      next = iterator.next()
      pulls.push(next)
    }
  }
  keepPulling().catch(() => {})
  return { [Symbol.asyncIterator]: () => ({ next: () => pulls.shift() }) }
}

/** @type {import('../types.js').Door} */
export default ({ world, list, tools: given, connection }) => {
  const ai = genkit({ plugins: [openAICompatible({ name: 'vendor', ...connection })] })
  const tools = given.map(({ name, execute }) => ai.defineTool({ name, description: name, inputSchema }, execute))
  // Middleware cannot see a plugin's key, so the id has to tell the accounts apart.
  const use = [toGenkitMiddleware(list, { id: `main-${connection.apiKey}` })]

  return async ({ prompt, resumes, stream, signal, principal, read }) => {
    const { messages, interrupts } = JSON.parse(resumes?.saved ?? '{}')
    const restart = interrupts?.map((each) => restartTool(each, { approved: resumes.approved }))
    const call = {
      ...(resumes ? { messages, resume: { restart } } : { prompt }),
      model: 'vendor/main',
      tools,
      use,
      config: { maxOutputTokens: world.maxTokens },
      abortSignal: signal,
      context: { principal },
    }
    const started = stream ? ai.generateStream(call) : { response: ai.generate(call) }
    started.response.catch(() => {})
    if (stream) await read(eagerly(started.stream), (chunk) => chunk.role === 'model' && chunk.text)
    const response = await started.response
    if (response.interrupts.length === 0) return { text: response.text }
    const saved = JSON.stringify({ messages: response.messages, interrupts: response.interrupts })
    const shown = response.interrupts.map(({ toolRequest }) => ({
      name: toolRequest.name,
      arguments: toolRequest.input,
    }))
    return { text: response.text, pause: { saved, shown } }
  }
}
