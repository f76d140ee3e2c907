import type { Tool } from '../tools/tool.js'
import type { Checked } from './checked.js'
import type { Outputs } from './sink.js'

/**
 * A third argument of `next`, for typed and universal middleware: what is different beneath them. Such a layer works
 * out its own result, so the chain does not fill one in.
 */
export class Detour {
  readonly outputs: Outputs | undefined
  /** Tools that hide the site's tools of the same name. */
  readonly tools: ReadonlyMap<string, Tool> | undefined
  /** The validation that the layer's arguments came from. */
  readonly checked: Checked | undefined

  constructor(outputs?: Outputs, tools?: ReadonlyMap<string, Tool>, checked?: Checked) {
    this.outputs = outputs
    this.tools = tools
    this.checked = checked
  }
}

export const NO_DETOUR = new Detour()
