import { openAICompatible } from '@genkit-ai/compat-oai'
import { type GenerateOptions, restartTool, z } from 'genkit'
import { type GenkitBeta, genkit } from 'genkit/beta'
import { toGenkitMiddleware } from 'hookline/genkit'
import { type Driver, type Input, listener, type Outcome, PROMPT } from '../driver.js'

const city = z.object({ city: z.string() })

// Each instance listens for the end of the process.
process.setMaxListeners(0)

const driver: Driver = {
  adapter: 'Genkit',
  protocol: 'chat',
  connect(server, { middleware, tools: given = [], system, model = 'gpt-4.1', apiKey = 'key' }) {
    const plugin = openAICompatible({ name: 'local', baseURL: server.openaiURL, apiKey })
    const ai: GenkitBeta = genkit({ plugins: [plugin] })
    const tools = given.map(({ name, execute }) =>
      ai.defineTool({ name, description: name, inputSchema: city }, async (args, { abortSignal }) =>
        execute(args, abortSignal),
      ),
    )
    const use = middleware && [toGenkitMiddleware(middleware)]
    // Genkit logs an error if calls that run at once are the first to ask a plugin for a model.
    const resolved = ai.registry.lookupAction(`/model/local/${model}`)

    async function run(input: Input, start: GenerateOptions): Promise<Outcome> {
      await resolved
      const { streamed, hear } = listener(input)
      const events: unknown[] = []
      const response = await ai.generate({
        ...start,
        model: `local/${model}`,
        tools,
        use,
        abortSignal: input.signal,
        context: { principal: input.principal, metadata: input.metadata },
        config: input.option ? { user: input.option } : undefined,
        output: input.structured ? { schema: city } : undefined,
        onChunk: input.stream
          ? (chunk) => {
              events.push(chunk.toJSON())
              if (chunk.role === 'model' && chunk.text) hear(chunk.text)
            }
          : undefined,
      })
      const { interrupts } = response
      const saved = JSON.stringify(response.messages)
      return {
        text: response.text,
        structured: input.structured ? response.output : undefined,
        streamed,
        visible: [events, response.message, response.raw, response.custom],
        resume:
          interrupts.length === 0
            ? undefined
            : ({ approved, arguments: replaceInput }) => {
                const restart = interrupts.map((each) => restartTool(each, { approved }, { replaceInput }))
                return run(input, { messages: JSON.parse(saved), resume: { restart } })
              },
      }
    }

    return (input = {}) => {
      const { prompt: text = PROMPT, image } = input
      const media = { url: `data:image/png;base64,${image}`, contentType: 'image/png' }
      return run(input, { system, prompt: image ? [{ text }, { media }] : text })
    }
  },
}

export default [driver]
