/** Who runs a tool that OpenAI or Anthropic defines, told from its definition in their own APIs. */

import { isRecord } from '../data.js'

type Definition = Record<string, unknown>

/** The vendor runs these, and they change nothing. */
const READS = /^(web_search|web_fetch|file_search|image_generation|tool_search|video_read|advisor)/
/** The vendor runs these, and they act, keep state or tell the time. */
const ACTS = /^(mcp|code_|programmatic_tool_calling|clock)/
const CALLER_RUNS =
  /^(function|custom|namespace|computer|browser|bash|text_editor|memory|apply_patch|local_shell|shell|wait)/

/** Whether the vendor runs the tool itself, out of any client's reach. A type that is not known is the caller's. */
export function vendorRuns({ type, execution, environment }: Definition): boolean {
  if (type === 'shell') return isRecord(environment) && String(environment.type).startsWith('container')
  return execution !== 'client' && (READS.test(String(type)) || ACTS.test(String(type)))
}

/** Whether a reply may report something that the vendor did, and so must not be replayed. A type that is not known may. */
export function vendorActs(tool: Definition): boolean {
  const type = String(tool.type ?? 'custom')
  return !READS.test(type) && (vendorRuns(tool) || !CALLER_RUNS.test(type))
}
