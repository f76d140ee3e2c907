import { describeSchema, type Schema, type StandardSchema, type Validation, validate } from '../../tools/schema.js'
import { ToolError } from '../../tools/tool-error.js'

const DESCRIPTION = { type: 'string', description: 'Standard input' }

const SOURCES = new WeakMap<object, Blob>()

function streamOf(source: Blob): ReadableStream {
  const stream = source.stream()
  SOURCES.set(stream, source)
  return stream
}

/** A command gets all of its stdin or fails: on a retry, a stream that has been read would look empty. */
export function withUnreadStdin(toolName: string, args: Record<string, unknown>): Record<string, unknown> {
  const stdin = args.stdin as ReadableStream
  const { Readable } = process.getBuiltinModule('node:stream')
  if (!stdin.locked && !Readable.isDisturbed(stdin as never)) return args
  const source = SOURCES.get(stdin)
  if (source !== undefined) return { ...args, stdin: streamOf(source) }
  throw ToolError.invalidInput(`The stdin of "${toolName}" has already been read. A stream can be read only once`)
}

/** `parameters` and a `stdin`, which a caller gives as a stream, bytes or text, and a command gets as a stream. */
export function withStdin(parameters: Schema): StandardSchema {
  const standard = {
    vendor: 'hookline',
    version: 1,
    validate(input: unknown) {
      const { stdin = '', ...rest } = input as Record<string, unknown>
      const stream = typeof stdin === 'string' || stdin instanceof Uint8Array ? streamOf(new Blob([stdin])) : stdin
      if (!(stream instanceof ReadableStream)) return issue('stdin', 'it must be a ReadableStream, bytes or a string')
      const join = (validation: Validation) =>
        validation.problem === undefined
          ? { value: { ...(validation.value as object), stdin: stream } }
          : { issues: validation.issues.flatMap(([path, message]) => issue(path, message).issues) }
      const validation = validate(parameters, rest)
      return validation instanceof Promise ? validation.then(join) : join(validation)
    },
    jsonSchema: {
      input() {
        const own = describeSchema(parameters)
        if (own instanceof Error) throw own
        return { ...own, properties: { ...(own.properties as object), stdin: DESCRIPTION } }
      },
    },
  }
  return { '~standard': standard }
}

const issue = (path: string, message: string) => ({ issues: [{ path: [path], message }] })
