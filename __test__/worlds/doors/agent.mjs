/** `Agent.run` and `Agent.stream`. @import { Door } from '../types.js' */

import { Agent } from 'hookline'
import { defineTools, pauseOf } from './own-tools.mjs'

/** @param {Agent} agent @returns {ReturnType<Door>} */
export const entranceOf =
  (agent) =>
  async ({ prompt, resumes, stream, signal, principal, read, lend }) => {
    const { messages = [{ role: 'user', content: prompt }], interrupts } = JSON.parse(resumes?.saved ?? '{}')
    const options = { signal, principal, resume: interrupts?.map(({ id }) => ({ id, approved: resumes.approved })) }
    let result
    if (stream) {
      await read(agent.stream(lend(messages), options), ({ type, data }) => {
        if (type === 'done') result = data
        return type === 'content' && data
      })
    } else result = await agent.run(lend(messages), options)
    const isPaused = result.finishReason === 'interrupted'
    return {
      text: result.content,
      pause: isPaused ? pauseOf({ messages: result.messages }, result.interrupts) : undefined,
    }
  }

/** @type {Door} */
export default ({ world, list, tools, provider }) =>
  entranceOf(new Agent({ provider, tools: defineTools(tools), middleware: list, maxTokens: world.maxTokens }))
