import { isRecord } from '../data.js'
import type { Call } from '../driver/call.js'
import { aBoolean, checkOptions, oneOf, rule } from '../options.js'
import type { LoggingEffects } from '../protocol.js'
import { plansAround } from '../tool-call/site.js'
import { ToolCallTask } from '../tool-call/task.js'
import type { Later } from '../wire.js'
import { asMiddleware, type BuiltinMiddleware, type DirectHooks, MODEL_HOOKS, makeBuiltin } from './builtin.js'
import { redactBeside } from './redaction.js'

type LogMethod = (fields: Record<string, unknown>, message: string) => unknown

/** Like pino or `console`. */
export interface Logger {
  info: LogMethod
  warn?: LogMethod
  error?: LogMethod
}

export interface LoggingOptions {
  /** Default `'info'`. */
  level?: 'debug' | 'info' | 'warn' | 'error' | 'silent'
  /** Default: `'pretty'` if stderr is a terminal, otherwise `'json'`. */
  format?: 'pretty' | 'json'
  /** Also log the last message, the reply, and tool arguments and results. Default `false`. */
  content?: boolean
  /** Takes the place of stderr. */
  logger?: Logger
}

function writerFor(logger: Logger | undefined): (line: string) => void {
  if (logger === undefined) return (line) => process.stderr.write(line)
  return (line) => {
    const { level, time, name, msg, ...fields } = JSON.parse(line) as { level: keyof Logger; msg: string } & Record<
      string,
      unknown
    >
    const written = (logger[level] ?? logger.info).call(logger, fields, msg)
    if (written instanceof Promise) written.catch(() => {})
  }
}

function conceal(call: Call<unknown>, text: string): Later<string> {
  const plans = call instanceof ToolCallTask ? plansAround(call.site) : [call.plan]
  return plans.some(({ order }) => order.redacts) ? redactBeside(plans, call, text).then(([hidden]) => hidden) : text
}

/**
 * Logs each model call and tool call with its id, duration, usage, cache hits and retries.
 *
 * @example
 * createLoggingMiddleware({ level: 'warn', logger: pino() })
 */
export function createLoggingMiddleware(options: LoggingOptions = {}): BuiltinMiddleware<keyof DirectHooks> {
  checkOptions('createLoggingMiddleware', options, {
    level: oneOf('debug', 'info', 'warn', 'error', 'silent'),
    format: oneOf('pretty', 'json'),
    content: aBoolean,
    logger: rule('an object with an `info` method', (logger) => isRecord(logger) && typeof logger.info === 'function'),
  })
  const { logger, ...settings } = options
  const format = logger ? 'json' : options.format
  const handle = makeBuiltin('logging', { ...settings, format })
  const write = writerFor(logger)
  const effects: LoggingEffects<Call<unknown>> = { log: (_, line) => void write(line), conceal }
  return asMiddleware('logging', { handle, effects }, [...MODEL_HOOKS, 'onToolCall', 'onToolResult'])
}

/**
 * Logs to stderr, without any text of the conversation.
 *
 * @example
 * new Agent({ provider, middleware: [loggingMiddleware] })
 */
export const loggingMiddleware: BuiltinMiddleware<keyof DirectHooks> = createLoggingMiddleware()
