/** What compatible servers demand of tool calls in a history, and calls that another model made do not have. */

import { Data, Identity } from '../../adapter/index.js'
import type { Fields } from '../clients/protocol.js'
import { refusedMedia } from '../clients/refused-media.js'
import { type Remedy, standingRemedy } from '../clients/remedies.js'
import { sendableName } from '../clients/tool-calls.js'
import { refusedSchema } from '../clients/tool-schemas.js'
import { recordsIn } from '../clients/traits.js'

const eachMessage =
  (mend: (message: Fields) => Fields) =>
  ({ messages }: Fields): Fields => ({ messages: recordsIn(messages).map(mend) })

/** Google's stand-in for the signature of a call that Gemini did not make. */
const UNSIGNED = { google: { thought_signature: 'skip_thought_signature_validator' } }

/** Gemini signs the first call of each message. */
const signCalls = eachMessage((message) => {
  const [first, ...others] = recordsIn(message.tool_calls)
  if (first === undefined || Data.isRecord(first.extra_content)) return message
  return { ...message, tool_calls: [{ ...first, extra_content: UNSIGNED }, ...others] }
})

const addReasoning = eachMessage((message) =>
  message.role === 'assistant' && message.reasoning_content == null ? { ...message, reasoning_content: '' } : message,
)

/** Mistral takes nine letters and digits, and OpenAI no more than 40 characters. */
const shortId = (id: unknown): unknown =>
  /^[A-Za-z0-9]{9}$/.test(String(id))
    ? id
    : Identity.of(id)
        .id.replace(/[^A-Za-z0-9]/g, '')
        .slice(0, 9)

const shortenIds = eachMessage((message) => {
  if (message.tool_call_id !== undefined) return { ...message, tool_call_id: shortId(message.tool_call_id) }
  const calls = recordsIn(message.tool_calls).map((call) => ({ ...call, id: shortId(call.id) }))
  return calls.length === 0 ? message : { ...message, tool_calls: calls }
})

const mendNames = eachMessage((message) => {
  const mend = (call: Fields): Fields =>
    Data.isRecord(call.function)
      ? { ...call, function: { ...call.function, name: sendableName(call.function.name) } }
      : call
  return Array.isArray(message.tool_calls)
    ? { ...message, tool_calls: recordsIn(message.tool_calls).map(mend) }
    : message
})

/** Mistral wants the model to speak between a tool's result and the user, whose message may only hold that tool's media. */
function answerResults({ messages }: Fields): Fields {
  const between = { role: 'assistant', content: 'Noted.' }
  const each = (message: Fields, at: number, list: Fields[]): Fields[] =>
    message.role === 'user' && list[at - 1]?.role === 'tool' ? [between, message] : [message]
  return { messages: recordsIn(messages).flatMap(each) }
}

const MISTRAL = /^(mistral|ministral|magistral|codestral|devstral|pixtral)/i

/** The demands that the model's name gives away, which are met without waiting for a refusal. */
export function fitToModel(body: Fields): Fields {
  const model = String(body.model)
  if (/gemini-(?![12]\.)/i.test(model)) return { ...body, ...signCalls(body) }
  if (/^deepseek-(v[4-9]|reasoner)/i.test(model) && body.tools !== undefined) return { ...body, ...addReasoning(body) }
  return MISTRAL.test(model) ? { ...body, ...answerResults(shortenIds(body)) } : body
}

export const CHAT_REMEDIES: Remedy[] = [
  refusedSchema,
  standingRemedy(/thought_signature/, "other models' tool calls get a stand-in signature", signCalls),
  standingRemedy(
    /reasoning_content.*(missing|passed back)|(missing|lacks).*reasoning_content/i,
    "other models' messages get empty reasoning",
    addReasoning,
  ),
  standingRemedy(
    /tool call id was|tool_calls\[\d*\]\.id\b.*too long/i,
    'the ids of tool calls are shortened',
    shortenIds,
  ),
  standingRemedy(
    /tool_calls\[\d*\]\.function\.name|function name was/i,
    'impossible names in tool calls are mended',
    mendNames,
  ),
  standingRemedy(
    /role 'user' after role 'tool'/,
    "a message is put between a tool's result and the user's",
    answerResults,
  ),
  refusedMedia,
]
