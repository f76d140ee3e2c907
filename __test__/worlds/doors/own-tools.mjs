/** The app's tools as hookline's own. @import { Fittings } from '../types.js' */

import { defineTool } from 'hookline'
import { z } from 'zod'

export const PARAMETERS = z.object({ order: z.string(), note: z.string() })

/** @param {Fittings['tools']} tools */
export const defineTools = (tools) =>
  tools.map(({ name, execute }) => defineTool({ name, description: name, parameters: PARAMETERS, execute }))

/** @param {object} state @param {import('hookline').Interrupt[]} interrupts @returns {import('../types.js').Pause} */
export const pauseOf = (state, interrupts) => ({
  saved: JSON.stringify({ ...state, interrupts }),
  shown: interrupts.map(({ toolCall }) => ({ name: toolCall.name, arguments: toolCall.arguments })),
})
