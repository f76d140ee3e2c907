/** The tool loop that the user of a vendor's client writes, with and without hookline. */

import { type Decision, defineTool, type Interrupt } from 'hookline'
import { z } from 'zod'
import { type Input, listener, type Outcome, type Run, type Setup } from './driver.js'

export const CITY = z.object({ city: z.string() })
export const { $schema, ...CITY_SCHEMA } = z.toJSONSchema(CITY, { target: 'draft-07', io: 'input' })
export const DESCRIPTION = 'A tool for tests'

export const toolsOf = ({ tools = [] }: Setup) =>
  tools.map(({ name, execute }) =>
    defineTool({
      name,
      description: DESCRIPTION,
      parameters: CITY,
      execute: (args, call) => execute(args, call.signal),
    }),
  )

export interface Result {
  id: string
  content: string
  isError: boolean
}

/** One protocol, through one of the SDK's clients. */
export interface Conversation<Reply, Item> {
  opening: Item[]
  /** One model call. `see` gets each event of a stream. */
  ask(history: Item[], hear: (text: string) => void, see: (event: unknown) => void): Promise<Reply>
  read(reply: Reply): {
    items: Item[]
    text: string
    structured: unknown
    calls: { id: string; name: string; json: string }[]
  }
  /** For the client without hookline. */
  answer(results: Result[]): Item[]
  /** The wrapped client, if there is one. */
  runner?: {
    runToolCalls(
      reply: Reply,
      options: { signal?: AbortSignal; resume?: Decision[]; run?: object },
    ): Promise<{ messages: Item[]; interrupts: Interrupt[] }>
  }
}

export function loop<Reply, Item>(setup: Setup, start: (input: Input) => Conversation<Reply, Item>): Run {
  return async (input = {}) => {
    const { opening, ask, read, answer, runner } = start(input)
    const { streamed, hear } = listener(input)
    const visible: unknown[] = []
    const run = {}

    async function runByHand({ id, name, json }: { id: string; name: string; json: string }): Promise<Result> {
      try {
        const result = await setup.tools?.find((tool) => tool.name === name)?.execute(JSON.parse(json), input.signal)
        return { id, content: String(result), isError: false }
      } catch (error) {
        return { id, content: (error as Error).message, isError: true }
      }
    }

    async function proceed(history: Item[], reply: Reply, resume?: Decision[]): Promise<Outcome> {
      const { items, text, structured, calls } = read(reply)
      visible.push(reply)
      const outcome = { text, structured, streamed, visible }
      if (calls.length === 0) return outcome
      const { messages, interrupts } = (await runner?.runToolCalls(reply, {
        signal: input.signal,
        resume,
        run,
      })) ?? {
        messages: answer(await Promise.all(calls.map(runByHand))),
        interrupts: [],
      }
      if (interrupts.length === 0) return turn([...history, ...items, ...messages])
      const saved = JSON.stringify(reply)
      return {
        ...outcome,
        resume: (verdict) =>
          proceed(
            history,
            JSON.parse(saved),
            interrupts.map(({ id }) => ({ id, ...verdict })),
          ),
      }
    }

    const turn = async (history: Item[]): Promise<Outcome> =>
      proceed(history, await ask(history, hear, (event) => visible.push(structuredClone(event))))

    return turn(opening)
  }
}
