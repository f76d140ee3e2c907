/** What `read_file` and `use_skill` share: the arguments that pick a page, and the result. */

import { runJob } from '../../driver/job.js'
import { callNative, type Handle } from '../../native.js'
import { type ToolCallInfo, ToolOutput } from '../../tools/tool.js'

export const aCount = (minimum: number, description: string) => ({
  type: 'integer',
  minimum,
  maximum: Number.MAX_SAFE_INTEGER,
  description,
})

export const PAGE_PROPERTIES = {
  offset: aCount(0, 'The line to start at, counted from 1.'),
  limit: aCount(1, 'The most lines to read.'),
  skipBytes: aCount(0, 'Only to continue inside a very long line, as a notice tells you.'),
}

export const pageOf = ({ offset, limit, skipBytes }: Record<string, unknown>, call: ToolCallInfo | undefined): string =>
  JSON.stringify({ offset, limit, skipBytes, audience: call?.audience })

/** Starts at once, so that operations take effect in the order of their calls. */
export async function perform(job: () => Handle<'job'>, call: ToolCallInfo | undefined): Promise<string> {
  return runJob(callNative(job), call?.signal)
}

/** See `encode` in src/node/filesystem.rs. */
export function decodeContent(encoded: string): string | ToolOutput {
  if (encoded.startsWith('T')) return encoded.slice(1)
  const { caption, ...image } = JSON.parse(encoded.slice(1)) as { caption: string; mediaType: string; data: string }
  return new ToolOutput(caption, [{ type: 'image', ...image }])
}

/** The schema of a tool's arguments. A misspelt one is refused, where ignoring it would do something else. */
export const argumentsOf = (properties: Record<string, object>, required: string[]) => ({
  type: 'object',
  properties,
  required,
  additionalProperties: false,
})
