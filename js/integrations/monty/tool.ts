import {
  aString,
  aToolName,
  checkOptions,
  checkValue,
  descend,
  REACH,
  type Tool,
  type ToolBridge,
  ToolError,
  ToolPausedError,
  UNATTENDED,
} from '../../internal.js'
import { functionsOf, SCRIPT_PARAMETERS, signatureOf } from './functions.js'
import { aBridge, LIMIT_RULES, PythonError, type PythonLimits, type PythonResult, runScript } from './run.js'

export interface PythonToolOptions extends PythonLimits {
  /** Default `'run_python'`. */
  name?: string
  /** Takes the place of the text ahead of the list of functions. */
  description?: string
}

const GUIDANCE =
  'Runs a Python script in a sandbox, to make several calls in one step. The result is the value of the last ' +
  'expression, and what was printed. There are no classes, packages, files or network. These functions are ' +
  'synchronous, and raise an exception when they fail:'

/**
 * A tool with which a model scripts calls to the bridge's tools. Its description lists those that the bridge has now.
 *
 * @example
 * new Agent({ provider, tools: [...bridge.tools, pythonTool(bridge)] })
 */
export function pythonTool(
  bridge: ToolBridge,
  options: PythonToolOptions = {},
): Tool<{ code: string }, Promise<PythonResult>> {
  checkValue('pythonTool', 'bridge', bridge, aBridge)
  checkOptions('pythonTool', options, { ...LIMIT_RULES, name: aToolName, description: aString })
  const { name = 'run_python', description = GUIDANCE, ...limits } = options
  const signatures = Array.from(functionsOf(bridge.tools), ([each, tool]) => signatureOf(each, tool))
  return {
    name,
    description: [description, ...signatures].join('\n'),
    parameters: SCRIPT_PARAMETERS,
    ...{ [REACH]: () => ({ tools: bridge.tools }) },
    async execute({ code }, call) {
      const { signal, principal, metadata } = call
      const run = {}
      if (limits.onPause === undefined) UNATTENDED.add(run)
      await descend(call, run, true)
      return runScript(bridge, code, { ...limits, signal, principal, metadata }, run).catch((cause: unknown) => {
        throw forModel(cause)
      })
    },
  }
}

const CUT_OFF =
  '\nThe outcome of any tool call that was under way is unknown. Check whether it took effect before you repeat it.'

/** A model reads only the message. */
function forModel(cause: unknown): unknown {
  if (cause instanceof PythonError) {
    const printed = cause.stdout && `\nPrinted before that:\n${cause.stdout}`
    const advice = cause.type === 'TimeoutError' ? CUT_OFF : ''
    return new ToolError('invalid-result', cause.traceback + printed + advice, { cause })
  }
  if (!(cause instanceof ToolPausedError)) return cause
  // Pausing the agent would run the script again on resume, and with it every call ahead of this one.
  const message =
    `The script stopped at its call of "${cause.interrupt.toolCall.name}", which needs a person's approval and did ` +
    'not run. The calls before it have run. Call that tool directly to ask for approval.'
  return ToolError.constraintViolation(message, { cause })
}
