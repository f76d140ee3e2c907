import { defineTool } from 'hookline'
import { z } from 'zod'

/** A tool that gives its name and arguments, and records its runs. */
export function echo(name, parameters = z.looseObject({}), fields = {}) {
  const runs = []
  const execute = (args, call) => {
    runs.push({ args, call })
    return { tool: name, args }
  }
  return Object.assign(defineTool({ name, description: name, parameters, execute, ...fields }), { runs })
}

export const layer = (handle, name = 'layer') => ({ name, handle })

export const rename = (from, to) => layer((name, args, _role, next) => next(name === from ? to : name, args))

export const calling = (name, args = {}) => ({ toolCalls: [{ name, arguments: args }] })
