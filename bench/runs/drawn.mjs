// Runs of shapes that the recorded ones lack, drawn from a seed.

/** Typical lengths in characters, the most calls in a step, and how often the user speaks. */
const KINDS = {
  research: { system: 3000, result: 12_000, argument: 80, reply: 200, calls: 4, asks: 0.02 },
  browser: { system: 8000, result: 6000, argument: 60, reply: 100, calls: 1, asks: 0.02 },
  writer: { system: 2000, result: 100, argument: 3000, reply: 150, calls: 2, asks: 0.05 },
  operations: { system: 20_000, result: 400, argument: 100, reply: 100, calls: 2, asks: 0.05 },
  chat: { system: 1000, result: 800, argument: 60, reply: 1200, calls: 1, asks: 0.6 },
}

function draw(kind, steps, seed) {
  let state = seed
  const random = () => {
    state = (Math.imul(state, 1103515245) + 12345) >>> 0
    return (state + 1) / 2 ** 32
  }
  const logNormal = (median) =>
    Math.ceil(median * Math.exp(Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random())))
  const run = [
    { role: 'system', chars: kind.system },
    { role: 'user', chars: logNormal(400) },
  ]
  const results = []
  for (let step = 0; step < steps; step++) {
    const reply = { role: 'assistant', chars: logNormal(kind.reply) }
    run.push(reply)
    if (random() < kind.asks) {
      run.push({ role: 'user', chars: logNormal(200) })
      continue
    }
    // One step in ten quotes a result, mostly a recent one, at any place in it.
    const source = random() < 0.1 ? results.at(-Math.ceil(logNormal(2))) : undefined
    if (source !== undefined) reply.quotes = [[source, Math.floor(random() * run[source].chars)]]
    reply.calls = Array.from({ length: Math.ceil(random() * kind.calls) }, () => ['tool', logNormal(kind.argument)])
    for (const _ of reply.calls) results.push(run.push({ role: 'tool', chars: logNormal(kind.result) }) - 1)
  }
  return run
}

export const drawnRuns = (seed) =>
  Object.values(KINDS).flatMap((kind, at) =>
    [8, 15, 30, 60, 150].map((steps) => draw(kind, steps, seed * 10_000 + 1000 * at + steps)),
  )
