import { HooklineError } from 'hookline'
import { expect, test } from 'vitest'
import { ask } from '../support/calls.js'
import * as chat from '../support/model-server/chat.mjs'
import * as messages from '../support/model-server/messages.mjs'
import { normalise } from '../support/model-server/reply.mjs'
import { seeded } from '../support/random.mjs'
import { anthropic, chatChunk, openai, streamed, useServer } from './fixtures.js'

const server = await useServer()
type Random = ReturnType<typeof seeded>

const LETTERS = ['a', ' ', '"', '\\', '}', '{', '\n\n', 'é', '😀', '中', 'data: ', '[DONE]']
const textFrom = ({ below, pick }: Random): string => Array.from({ length: below(8) }, () => pick(LETTERS)).join('')

/** Cuts anywhere, between the halves of an emoji too. */
function shred(text: string, { below }: Random): string[] {
  const pieces: string[] = []
  for (let at = 0; at < text.length; at += (pieces.at(-1) as string).length) pieces.push(text.slice(at, at + below(5)))
  return pieces
}

function replyFrom(random: Random) {
  const blocks = Array.from({ length: random.below(6) }, (_, at) =>
    random.pick([
      { text: shred(textFrom(random), random) },
      { reasoning: { text: textFrom(random), signature: `s${at}` } },
      { reasoning: { redacted: `r${at}` } },
      {
        toolCall: { id: `c${at}`, name: 'f', arguments: { text: textFrom(random) }, signature: random.pick(['', 'g']) },
      },
      { toolCall: { id: `c${at}`, name: 'g', arguments: `{"cut":"${textFrom(random)}` } },
    ]),
  )
  return { blocks, usage: { promptTokens: 50 + random.below(50), cachedTokens: random.below(50) } }
}

const VENDORS = [
  { vendor: 'openai', provider: openai(server), wire: chat },
  { vendor: 'anthropic', provider: anthropic(server), wire: messages },
]

test.each(VENDORS)('any stream from $vendor adds up to the reply that is sent whole', async ({ provider }) => {
  for (let seed = 0; seed < 150; seed++) {
    server.script([], { fallback: replyFrom(seeded(seed)) })
    const whole = await provider.complete(ask())
    expect({ ...(await streamed(provider)), id: whole.id, requestId: whole.requestId }, `seed ${seed}`).toEqual(whole)
  }
})

test('calls survive any fragmenting, in each way that servers mark them', async () => {
  const provider = openai(server)
  for (let seed = 0; seed < 200; seed++) {
    const random = seeded(seed)
    const style = random.pick(['standard', 'index 0', 'no index', 'ids throughout', 'no ids'])
    const calls = Array.from({ length: 1 + random.below(4) }, (_, at) => ({
      id: `c${at}`,
      name: random.pick(['f', 'g']),
      arguments: { text: textFrom(random) },
    }))
    const queues = calls.map(({ id, name, arguments: args }, at) =>
      shred(JSON.stringify(args), random).map((json, place) => ({
        index: style === 'index 0' ? 0 : style === 'no index' || style === 'ids throughout' ? undefined : at,
        id: style === 'ids throughout' || (place === 0 && style !== 'no ids') ? id : undefined,
        function: { name: place === 0 ? name : undefined, arguments: json },
      })),
    )
    const interleaves = style !== 'index 0' && style !== 'no index'
    const pieces = interleaves ? queues.map((queue) => queue.shift()) : queues.splice(0).flat()
    while (queues.some((queue) => queue.length > 0)) pieces.push(...random.pick(queues).splice(0, 1))
    server.script([{ events: [...pieces.map((piece) => chatChunk({ tool_calls: [piece] })), chatChunk({}, 'stop')] }])
    const expected = calls.map((call) => (style === 'no ids' ? { ...call, id: expect.any(String) } : call))
    expect((await streamed(provider)).toolCalls, `seed ${seed}`).toEqual(expected)
  }
})

function damage(value: unknown, random: Random): unknown {
  if (random.below(40) === 0) return random.pick([null, -1, 1e300, '', 'x', [], [5], {}, true])
  // OpenAI's SDK itself trips over a null in a list.
  if (Array.isArray(value)) return value.map((item) => damage(item, random) ?? {})
  if (typeof value !== 'object' || value === null) return value
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, damage(field, random)]))
}

test.each(VENDORS)(
  'a damaged stream from $vendor gives a sound reply or one of our errors',
  async ({ provider, wire }) => {
    const outcomes = new Set<string>()
    for (let seed = 0; seed < 300; seed++) {
      const random = seeded(seed)
      const intact = wire.events(normalise(replyFrom(random), 1), { stream_options: { include_usage: true } })
      const events = intact
        .filter((event: unknown) => typeof event === 'object' && random.below(30) > 0)
        .map((event: { type?: string }) => ({ ...(damage(event, random) as object), type: event.type }))
      server.script([{ events }])
      const outcome = await streamed(provider).catch((error: unknown) => error as HooklineError)
      outcomes.add(outcome instanceof HooklineError ? outcome.code : 'reply')
      if (outcome instanceof HooklineError) continue
      expect(outcome, `seed ${seed}`).toMatchObject({ content: expect.any(String), finishReason: expect.any(String) })
      for (const call of outcome.toolCalls ?? []) expect(call.arguments.constructor).toBe(Object)
    }
    expect([...outcomes].sort()).toEqual(['INCOMPLETE_STREAM', 'INVALID_REPLY', 'reply'])
  },
)
