// Plays a run's shape through a context policy, and bills each request on a perfect prefix cache.
//
// The agent's actions are fixed, so this measures cost and not success at the task. Leaving things out is not free all the
// same: before a step that quotes a line which it was not sent, the model spends a step on reading that place again.

const REREAD_LENGTH = 4000
const VOCABULARY =
  'the file test value error return import class model field line query index result method type'.split(' ')

export function prose(length, seed) {
  const words = []
  let state = seed
  for (let written = 0; written < length; written += words.at(-1).length) {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0
    words.push(VOCABULARY[state >>> 28] + ((state >>> 12) % 9 === 0 ? '\n' : ' '))
  }
  return words.join('').slice(0, length)
}

const tagOf = ([message, offset]) => `<q${message}.${offset}>`

/** The run as messages, with a tag at each place that is quoted later. */
function dress(run) {
  const quoted = run.map(() => new Set())
  for (const [message, offset] of run.flatMap(({ quotes = [] }) => quotes)) quoted[message].add(offset)
  const unanswered = []
  return run.map(({ role, chars, calls }, at) => {
    let content = prose(chars, at)
    for (const offset of [...quoted[at]].sort((a, b) => b - a)) {
      content = content.slice(0, offset) + tagOf([at, offset]) + content.slice(offset)
    }
    if (role === 'tool') return { role, content, toolCallId: unanswered.shift() }
    const toolCalls = calls?.map(([name, length], n) => ({
      id: `c${at}_${n}`,
      name,
      arguments: { input: prose(length, at + n) },
    }))
    unanswered.push(...(toolCalls ?? []).map(({ id }) => id))
    return toolCalls ? { role, content, toolCalls } : { role, content }
  })
}

/** A message costs four tokens, and one for each four characters. It is read from the cache if all before it were too. */
function vendor({ read, write }) {
  const cache = new Map()
  const bill = { cost: 0, steps: 0, rereads: 0, costAfterStep: [] }
  const charge = (messages) => {
    const texts = messages.map(({ role, content, toolCalls = '' }) => role + content + JSON.stringify(toolCalls))
    texts.reduce((prefix, text) => {
      bill.cost += (prefix.has(text) ? read : write) * (4 + Math.ceil(text.length / 4))
      return prefix.get(text) ?? prefix.set(text, new Map()).get(text)
    }, cache)
    return texts
  }
  return { bill, charge }
}

/** `policy(history)` gives the messages to send. The cost is in tokens of uncached input. */
export async function replay(run, policy, prices = { read: 0.1, write: 1.25 }) {
  const { bill, charge } = vendor(prices)
  const history = []
  for (const [at, message] of dress(run).entries()) {
    if (message.role === 'assistant') {
      bill.steps++
      const texts = charge(await policy([...history]))
      const lost = (run[at].quotes ?? []).map(tagOf).filter((tag) => !texts.some((text) => text.includes(tag)))
      if (lost.length > 0) {
        bill.rereads++
        const toolCalls = lost.map((_, n) => ({ id: `r${at}_${n}`, name: 'read', arguments: { input: 'the place' } }))
        const results = lost.map((tag, n) => ({
          role: 'tool',
          toolCallId: toolCalls[n].id,
          content: tag + prose(REREAD_LENGTH, at),
        }))
        history.push({ role: 'assistant', content: '', toolCalls }, ...results)
        charge(await policy([...history]))
      }
      bill.costAfterStep.push(bill.cost)
    }
    history.push(message)
  }
  return bill
}
