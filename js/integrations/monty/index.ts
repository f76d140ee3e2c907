/** `hookline/monty`: sandboxed Python that calls a bridge's tools. */

export { PythonError, type PythonLimits, type PythonOptions, type PythonResult, runPython } from './run.js'
export { type PythonToolOptions, pythonTool } from './tool.js'
