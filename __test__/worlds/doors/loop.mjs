/** The tool loop that an app writes round a door that only calls the model. @import { Door, Visit } from '../types.js' */

import { pauseOf } from './own-tools.mjs'

/**
 * @template Reply
 * @param {object} protocol
 * @param {(messages: object[], visit: Visit) => Promise<Reply>} protocol.ask
 * @param {(reply: Reply) => { text: string, items: object[] }} protocol.open
 * @param {(reply: Reply, options: object, interrupts?: object[]) => Promise<{ messages: object[], interrupts: object[] }>} protocol.runToolCalls
 * @returns {ReturnType<Door>}
 */
export const loop =
  ({ ask, open, runToolCalls }) =>
  async (visit) => {
    const { prompt, resumes, signal, principal, lend } = visit
    let { messages = [{ role: 'user', content: prompt }], reply, interrupts } = JSON.parse(resumes?.saved ?? '{}')
    for (;;) {
      reply ??= await ask(lend(messages), visit)
      const { text, items } = open(reply)
      const resume = interrupts?.map(({ id }) => ({ id, approved: resumes.approved }))
      const run = await runToolCalls(reply, { signal, principal, resume }, interrupts)
      if (run.interrupts.length > 0) return { text, pause: pauseOf({ messages, reply }, run.interrupts) }
      if (run.messages.length === 0) return { text }
      messages = [...messages, ...items, ...run.messages]
      reply = interrupts = undefined
    }
  }
