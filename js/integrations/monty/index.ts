/** `hookline/monty`: sandboxed Python that calls a bridge's tools. */

import { checkPeers } from '../../internal.js'

export { PythonError, type PythonLimits, type PythonOptions, type PythonResult, runPython } from './run.js'
export { type PythonToolOptions, pythonTool } from './tool.js'

checkPeers('hookline/monty', '@pydantic/monty')
