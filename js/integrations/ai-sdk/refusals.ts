/** A refused call is written as text that does not parse, so that it cannot run. The model is told the reason instead. */

import type { LanguageModelV4Message as Native } from '@ai-sdk/provider'
import { Tools } from '../../adapter/index.js'

type Block = Extract<Native, { role: 'tool' }>['content'][number]

const PARSE_ERROR = /^(?:\w+: )?Invalid input for tool \S+ (?:\w+: )?JSON parsing failed: Text: (.*)\.\nError message/

function told(block: Block): Block {
  if (block.type !== 'tool-result' || block.output.type !== 'error-text') return block
  const value = Tools.refusalText(block.toolName, PARSE_ERROR.exec(block.output.value)?.[1] ?? '')
  return value === undefined ? block : { ...block, output: { ...block.output, value } }
}

const hasRefusal = (message: Native): message is Extract<Native, { role: 'tool' }> =>
  message.role === 'tool' && message.content.some((block) => told(block) !== block)

export function withRefusalsTold(prompt: Native[]): Native[] {
  if (!prompt.some(hasRefusal)) return prompt
  return prompt.map((message) => (hasRefusal(message) ? { ...message, content: message.content.map(told) } : message))
}
