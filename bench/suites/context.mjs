// What the context engine does to the bill of a run, and what planning a step takes. See ../runs/replay.mjs for the measure.
// It also draws the README's chart, docs/cost.svg.

import { readFileSync, writeFileSync } from 'node:fs'
import { AIMessage, HumanMessage, SystemMessage, ToolMessage } from '@langchain/core/messages'
import { composeMiddleware, createContextMiddleware } from 'hookline'
import { ClearToolUsesEdit, contextEditingMiddleware } from 'langchain'
import { report } from '../measure.mjs'
import { lineChart } from '../runs/chart.mjs'
import { drawnRuns } from '../runs/drawn.mjs'
import { prose, replay } from '../runs/replay.mjs'

const TRIGGERS = [5000, 10_000, 15_000, 20_000, 30_000, 50_000, 100_000]
const DOLLARS_PER_MILLION = 3

/** A whole model call, with default options. */
function hookline(model) {
  let sent
  const complete = async ({ messages }) => {
    sent = messages
    return { id: 'reply', content: 'Done', finishReason: 'stop' }
  }
  const provider = composeMiddleware([createContextMiddleware()]).wrap({ name: 'bench', model, complete })
  return async (messages) => {
    await provider.complete({ messages })
    return sent
  }
}

function toLangChain({ role, content, toolCalls = [], toolCallId }) {
  if (role === 'tool') return new ToolMessage({ content, tool_call_id: toolCallId })
  if (role !== 'assistant') return role === 'user' ? new HumanMessage(content) : new SystemMessage(content)
  return new AIMessage({ content, tool_calls: toolCalls.map(({ id, name, arguments: args }) => ({ id, name, args })) })
}

/** The middleware edits the agent's own list in place, so what it has cleared stays cleared. */
function langChainOn(messages, tokens) {
  const { wrapModelCall } = contextEditingMiddleware({ edits: [new ClearToolUsesEdit({ trigger: { tokens } })] })
  return () => wrapModelCall({ messages }, async () => new AIMessage('Done'))
}

function langChain(tokens) {
  const state = []
  const edit = langChainOn(state, tokens)
  return async (history) => {
    state.push(...history.slice(state.length).map(toLangChain))
    await edit()
    return history.map((message, at) => ({ ...message, content: state[at].content }))
  }
}

async function compareCost(work, runs, { model, prices, target } = {}) {
  const billsOf = async (makePolicy) => {
    const bills = []
    for (const run of runs) bills.push(await replay(run, makePolicy(), prices))
    return bills
  }
  const sum = (bills, field) => bills.reduce((total, bill) => total + bill[field], 0)
  const unedited = await billsOf(() => (history) => history)
  const judge = (bills) => ({
    cost: sum(bills, 'cost') / sum(unedited, 'cost'),
    rereads: sum(bills, 'rereads') / sum(bills, 'steps'),
    dearest: Math.max(...bills.map(({ cost }, at) => cost / unedited[at].cost)),
  })
  const ours = judge(await billsOf(() => hookline(model)))
  const tries = []
  for (const tokens of TRIGGERS) tries.push({ tokens, ...judge(await billsOf(() => langChain(tokens))) })
  const [theirs] = tries.sort((a, b) => a.cost - b.cost)
  const show = ({ cost, rereads, dearest }) =>
    `${cost.toFixed(3)} of unedited, ${(rereads * 100).toFixed(1)}% of steps reread, dearest run ${dearest.toFixed(2)}`
  const isMet = ours.cost <= target && ours.rereads <= 0.04 && ours.dearest <= 1.1
  const verdict = target === undefined ? '' : `${target}, 4%, 1.1 ${isMet ? 'met' : 'MISSED'}`
  const peer = `LangChain's context editing at ${theirs.tokens} tokens`
  console.log(
    `| ${work} | ${show(ours)} | ${peer} | ${show(theirs)} | ${(theirs.cost / ours.cost).toFixed(2)}x | ${verdict} |`,
  )
}

/** Each side takes every step of a run. The figure is the median of the hundred round step 1,000. */
async function comparePlanning() {
  const stepAt = (at) => [
    {
      role: 'assistant',
      content: prose(150, at),
      toolCalls: [{ id: `c${at}`, name: 'read', arguments: { path: prose(40, at) } }],
    },
    { role: 'tool', content: prose(500 + ((at * 7919) % 4000), at), toolCallId: `c${at}` },
  ]
  const history = [{ role: 'user', content: 'Task' }]
  const state = history.map(toLangChain)
  const [ours, theirs] = [hookline(), langChainOn(state, 15_000)]
  const times = [[], []]
  for (let at = 0; at < 1050; at++) {
    history.push(...stepAt(at))
    state.push(...history.slice(-2).map(toLangChain))
    for (const [side, work] of [() => ours(history), theirs].entries()) {
      const start = performance.now()
      await work()
      if (at >= 950) times[side].push((performance.now() - start) * 1000)
    }
  }
  const [own, other] = times.map((each) => each.sort((a, b) => a - b)[each.length / 2])
  report({ work: 'Planning step 1,000', ours: own, peer: "LangChain's context editing", theirs: other, target: 10 })
}

/** LangChain has the trigger that is best for this very run. */
async function drawCost(run, subtitle) {
  const whole = (history) => history
  const tries = []
  for (const tokens of TRIGGERS) tries.push(await replay(run, langChain(tokens)))
  const cached = await replay(run, whole)
  const bills = [
    ['No prompt cache', '#d1574f', await replay(run, whole, { read: 1, write: 1 })],
    ['Prompt cache alone', '#b07d12', cached],
    ["LangChain's context editing", '#4184e4', tries.sort((a, b) => a.cost - b.cost)[0]],
    ['hookline', '#2c974b', await replay(run, hookline())],
  ]
  const dollars = (tokens) => (tokens * DOLLARS_PER_MILLION) / 1e6
  const chart = lineChart({
    title: `What an agent has paid for input, at $${DOLLARS_PER_MILLION} a million tokens`,
    subtitle,
    xLabel: 'Steps',
    yMax: dollars(cached.cost),
    format: (value) => `$${value.toFixed(2)}`,
    lines: bills.map(([name, colour, { cost, costAfterStep }]) => ({
      label: `${name}: $${dollars(cost).toFixed(2)}`,
      colour,
      values: costAfterStep.map(dollars),
    })),
  })
  writeFileSync(new URL('../../docs/cost.svg', import.meta.url), chart)
}

const byName = JSON.parse(readFileSync(new URL('../runs/recorded.json', import.meta.url), 'utf8'))
const recorded = Object.values(byName)

const drawn = drawnRuns(Number(process.env.SEED ?? 1))

await drawCost(byName['openhands-sympy__sympy-13915'], 'The longest of 20 recorded SWE-bench runs, replayed')
await comparePlanning()
await compareCost('Input cost of 26 recorded runs', recorded, { target: 0.34 })
await compareCost('Input cost of 25 drawn runs', drawn)
await compareCost("The drawn runs at GPT-4.1's prices", drawn, {
  model: 'gpt-4.1',
  prices: { read: 0.25, write: 1 },
})
