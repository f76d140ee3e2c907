/** A tool call, from whatever a model wrote for its arguments. */

import { randomUUID } from 'node:crypto'
import { Data, Tools } from '../../adapter/index.js'
import type { ToolCall } from '../../index.js'
import { wellFormed } from './fields.js'

export const CUT_OFF = 'the reply reached its token limit before they were complete'

export const newId = (prefix: string): string => `${prefix}_${randomUUID().replaceAll('-', '')}`

/** A call without an id gets one. */
export function readCall(id: string, name: string, given: unknown): ToolCall {
  return { id: id || newId('call'), name, ...Tools.readArguments(given) }
}

/** A model may call a tool by a name that no tool can have, and the vendors refuse that name in a history. */
export const sendableName = (name: unknown): string =>
  String(name)
    .replace(/[^\w-]/g, '_')
    .slice(0, 64) || 'unnamed'

/** What `showUnreadable` puts in place of arguments. */
const UNREADABLE = '{'

/** For the caller of a wrapped client, who would take `{}` for the model's arguments and run the tool. */
export function showUnreadable<T extends { toolCalls?: ToolCall[] }>(body: T): T {
  const show = (call: ToolCall): ToolCall =>
    call.invalidArguments === undefined || Object.keys(call.arguments).length > 0
      ? call
      : { ...call, arguments: UNREADABLE as never }
  return body.toolCalls === undefined ? body : { ...body, toolCalls: body.toolCalls.map(show) }
}

/** Servers parse this text in turn, and refuse half of an emoji in it. */
export function argumentsText({ arguments: args = {} }: ToolCall): string {
  return (args as unknown) === UNREADABLE ? UNREADABLE : JSON.stringify(wellFormed(Data.copy(args)))
}
