// How soon a guarded stream begins, beside holding the whole reply for the same check, and what a guardrail costs a chunk.

import { setTimeout as sleep } from 'node:timers/promises'
import { composeMiddleware, guardrail } from 'hookline'
import { formatMicros, measure, note, report } from '../measure.mjs'

const request = { messages: [{ role: 'user', content: 'Tell me a story' }] }
const TOKENS = ['Once', ' upon', ' a', ' time', ',', ' the', ' model', ' told', ' its', ' tale', '.']

/** With `gapMs`, it keeps to a timetable, as a vendor does whose reader is slow. */
const modelOf = (chunks, gapMs) => ({
  name: 'model',
  complete() {},
  async *stream() {
    const start = performance.now()
    for (let at = 0; at < chunks; at++) {
      if (gapMs) await sleep(start + (at + 1) * gapMs - performance.now())
      yield { id: 'r', delta: { content: TOKENS[at % TOKENS.length] } }
    }
    yield { id: 'r', delta: {}, finishReason: 'stop' }
  },
})

async function microsToFirstText(middleware, model) {
  const start = performance.now()
  for await (const { delta } of composeMiddleware([middleware]).wrap(model).stream(request)) {
    if (delta.content) return (performance.now() - start) * 1000
  }
  throw new Error('The stream had no text')
}

const slowCheck = () => sleep(50)
const holding = { name: 'holding', streaming: 'hold', afterResponse: ({ content }) => slowCheck(content) }

// The hold is a number of characters, so the wait depends on how fast the model writes.
await Promise.all(
  [50, 100].map(async (perSecond) => {
    const model = modelOf(5 * perSecond, 1000 / perSecond)
    const [ours, theirs] = await Promise.all(
      [guardrail({ output: slowCheck }), holding].map((middleware) => microsToFirstText(middleware, model)),
    )
    const work = `first text of a 5 s reply at ${perSecond} tokens a second, 50 ms check`
    report({ work, ours, peer: 'holding the reply', theirs, target: 10 })
  }),
)

const FORBIDDEN = /project falcon/i
const output = (text) => (FORBIDDEN.test(text) ? { block: 'a codename' } : undefined)

for (const chunks of [10, 1000, 100_000]) {
  const [bare, guarded] = await measure(
    [[], [guardrail({ output })]].map((list) => {
      const wrapped = composeMiddleware(list).wrap(modelOf(chunks))
      return async () => {
        let length = 0
        for await (const { delta } of wrapped.stream(request)) length += delta.content?.length ?? 0
        if (length < chunks) throw new Error(`The stream had ${length} characters`)
      }
    }),
    { rounds: 3, warmUpRounds: 1 },
  )
  note(
    `what a regular expression as \`output\` adds to each of ${chunks} chunks`,
    formatMicros((guarded - bare) / chunks),
  )
}
