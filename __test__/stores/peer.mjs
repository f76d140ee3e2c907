// Another process on the same store. It does the tasks that its parent sends, and reports on each.
import { setTimeout } from 'node:timers/promises'
import * as hookline from 'hookline'
import { storeAt } from '../support/database.mjs'

const store = storeAt(hookline, JSON.parse(process.argv[2]))
const request = { messages: [{ role: 'user', content: 'Hello' }], maxTokens: 98 }
const usage = { promptTokens: 2, completionTokens: 98, totalTokens: 100 }
const reply = { id: 'r1', content: 'Hi', finishReason: 'stop', usage }

function behind({ limit, budget }, complete) {
  const middleware = limit
    ? hookline.createRateLimitMiddleware({ ...limit, store })
    : hookline.createBudgetMiddleware({ ...budget, store })
  return hookline.composeMiddleware([middleware]).wrap({ name: 'model', complete })
}

const tasks = {
  /** Makes `calls` calls from 10 callers, and reports how each ended. */
  async call({ calls, ...policy }) {
    const provider = behind(policy, async () => reply)
    const verdicts = []
    const caller = async () => {
      for (let made = 0; made < calls / 10; made++) {
        verdicts.push(
          await provider.complete(request).then(
            () => 'ok',
            (error) => error.code,
          ),
        )
      }
    }
    await Promise.all(Array.from({ length: 10 }, caller))
    return verdicts
  },
  /** Makes calls under a budget, and reports the thresholds that this process was told of. */
  async spend({ budget, calls }) {
    const told = []
    await tasks.call({ budget: { ...budget, onThreshold: ({ threshold }) => told.push(threshold) }, calls })
    return told
  },
  /** Reports once calls are flowing, and goes on with them. */
  async churn(policy) {
    await tasks.call({ ...policy, calls: 10 })
    void tasks.call({ ...policy, calls: 100_000 })
    return 'churning'
  },
  /** Reports once the first of a long backlog of slow calls has ended. */
  async backlog(policy) {
    const provider = behind(policy, () => setTimeout(20, reply))
    await Promise.race(Array.from({ length: 5000 }, () => provider.complete(request)))
    return 'backlogged'
  },
  /** Reports once a call has reached the provider, which never answers. */
  hold: (policy) =>
    new Promise((resolve) => behind(policy, () => new Promise(() => resolve('holding'))).complete(request)),
}

process.on('message', async ({ task, ...settings }) => process.send(await tasks[task](settings)))
process.send('ready')
