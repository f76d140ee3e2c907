// Stands in for a model, so that the desk needs no key. It is priced as the model that it names.

import { randomUUID } from 'node:crypto'
import { countTokens } from 'hookline'
import { scriptedProvider } from 'hookline/testing'

function answer(request) {
  const { role, content, isError } = request.messages.at(-1)
  const promptTokens = countTokens(request)
  const usage = { promptTokens, completionTokens: 20, totalTokens: promptTokens + 20 }
  const order = role === 'user' && /refund order (.+)/i.exec(content)?.[1]
  if (order) return { toolCalls: [{ id: randomUUID(), name: 'refund', arguments: { order } }], usage }
  if (role === 'tool') return { content: isError ? 'I am sorry, that refund was declined.' : content, usage }
  return { content: 'Thank you for writing. We are looking into it.', usage }
}

export const standIn = {
  name: 'stand-in',
  id: 'stand-in',
  model: 'gpt-5-mini',
  complete: (request, options) => scriptedProvider([answer]).complete(request, options),
  stream: (request, options) => scriptedProvider([answer]).stream(request, options),
}
