/** An `Agent` whose tools, and the middleware that guards them, are on a `ToolBridge`. */

import { Agent, ToolBridge } from 'hookline'
import { KINDS } from '../middleware/index.mjs'
import { entranceOf } from './agent.mjs'
import { defineTools } from './own-tools.mjs'

/** @type {import('../types.js').Door} */
export default ({ world, list, tools, provider }) => {
  const guards = list.filter((_, index) => KINDS[world.list[index].kind].forTools)
  const bridge = new ToolBridge({ tools: defineTools(tools), middleware: guards })
  const middleware = list.filter((item) => !guards.includes(item))
  return entranceOf(new Agent({ provider, tools: bridge.tools, middleware, maxTokens: world.maxTokens }))
}
