import { createBudgetMiddleware, createCacheMiddleware, redisStore } from 'hookline'
import { expect, test } from 'vitest'
import { ask, model, through } from '../support/calls.js'
import { freePort, hasRedis } from '../support/redis.mjs'
import { atOnce, closedAfterTest, command, eventually, LEAST_USER, limited, PATIENT, redisForTest } from './places.js'

/** Two primaries that share the slots, and a replica of the first. */
async function startCluster() {
  const startNode = async () => {
    const bus = await freePort()
    const settings = { 'cluster-enabled': 'yes', 'cluster-port': bus, 'repl-diskless-sync-delay': 0 }
    const node = await redisForTest({
      args: [...LEAST_USER.args, ...Object.entries(settings).flatMap(([name, value]) => [`--${name}`, `${value}`])],
    })
    return { ...node, bus, run: (...args) => command(node.url, ...args) }
  }
  const nodes = [await startNode(), await startNode(), await startNode()]
  const [first, second, replica] = nodes
  await first.run('CLUSTER', 'ADDSLOTSRANGE', 0, 8191)
  await second.run('CLUSTER', 'ADDSLOTSRANGE', 8192, 16383)
  for (const node of [second, replica]) await node.run('CLUSTER', 'MEET', '127.0.0.1', first.port, first.bus)
  await eventually(async () => replica.run('CLUSTER', 'REPLICATE', await first.run('CLUSTER', 'MYID')))
  for (const node of nodes) {
    await eventually(async () => expect(await node.run('CLUSTER', 'INFO')).toMatch(/state:ok.*known_nodes:3/s))
  }
  await eventually(async () => expect(await replica.run('INFO', 'replication')).toContain('link_status:up'))
  return { first, second, replica }
}

test.skipIf(!hasRedis)(
  'a cluster is used through any one node, and still after that node has failed over',
  async () => {
    const { first, second, replica } = await startCluster()
    const store = closedAfterTest(redisStore(LEAST_USER.url(first), PATIENT))
    const names = [...'abcdefgh']
    const limits = { maxRequestsPerMinute: 5, maxConcurrent: 100, per: 'principal' }
    const admit = (maxRequestsPerMinute) =>
      Promise.all(
        names.map((name) => {
          const call = limited(store, { ...limits, maxRequestsPerMinute, name })
          return atOnce(10, () => call({ principal: 'ann' }))
        }),
      )
    const providers = names.map((name) =>
      through(
        [createCacheMiddleware({ store, name }), createBudgetMiddleware({ maxTokens: 1e6, store, name })],
        model(),
      ),
    )
    const hits = async () =>
      (await Promise.all(providers.map((each) => each.complete(ask())))).filter((each) => each.cached)

    expect(await admit(5)).toEqual(names.map(() => ({ ok: 5, RATE_LIMITED: 5 })))
    expect([(await hits()).length, (await hits()).length]).toEqual([0, 8])
    for (const node of [first, second]) expect(await node.run('DBSIZE')).toBeGreaterThan(0)

    const offset = async (node) => (await node.run('INFO', 'replication')).match(/master_repl_offset:(\d+)/)[1]
    await eventually(async () => expect(await offset(replica)).toBe(await offset(first)))
    await first.kill()
    await replica.run('CLUSTER', 'FAILOVER', 'TAKEOVER')
    await eventually(async () =>
      expect(await second.run('CLUSTER', 'NODES')).toMatch(new RegExp(`:${replica.port}@\\S+ master`)),
    )

    expect(await admit(7)).toEqual(names.map(() => ({ ok: 2, RATE_LIMITED: 8 })))
    expect(await hits()).toHaveLength(8)
  },
)
