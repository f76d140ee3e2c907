import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { inspect } from 'node:util'
import { createBudgetMiddleware, createCacheMiddleware, createRateLimitMiddleware, redisStore } from 'hookline'
import { describe, expect, test } from 'vitest'
import { ask, model, through } from '../support/calls.js'
import { hasRedis } from '../support/redis.mjs'
import { LEAST_USER, limited, redisAt, redisForTest, refusalOf, tempFolder } from './places.js'

describe.skipIf(!hasRedis)('credentials', () => {
  test('a user needs only the commands that the manual lists', async () => {
    const store = redisAt(LEAST_USER.url(await redisForTest({ args: LEAST_USER.args })))
    const cache = createCacheMiddleware({ maxSize: 1, store })
    const budget = createBudgetMiddleware({ maxTokens: 1e6, store })
    const limiter = createRateLimitMiddleware({ maxRequestsPerMinute: 9, maxConcurrent: 1, store })
    const provider = through([cache, budget, limiter], model())
    for (const text of ['a', 'b']) await provider.complete(ask(text))
    expect((await provider.complete(ask('b'))).cached).toBe(true)
    await cache.clear()
  })

  test.each([
    ['a wrong password', ['--requirepass', 'right'], ':hunter2@', '', /WRONGPASS/],
    ['no password', ['--requirepass', 'hunter2'], '', '', /authentication/i],
    ['a server without AUTH', ['--rename-command', 'AUTH', ''], ':hunter2@', '', /auth/i],
    ['a server without HELLO', ['--rename-command', 'HELLO', ''], ':hunter2@', '?protocol=resp3', /hello/i],
  ])('%s is reported without the password', async (_, args, user, query, expected) => {
    const { port } = await redisForTest({ args })
    const refusal = await refusalOf(redisAt(`redis://${user}127.0.0.1:${port}${query}`))
    expect(refusal.message).toMatch(expected)
    expect(inspect(refusal)).not.toContain('hunter2')
  })

  test('TLS trusts only the given authority, and presents a client certificate', async () => {
    const folder = tempFolder()
    const issue = (name, ...more) => {
      const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', `${name}.key`]
      const args = ['req', '-x509', ...key, '-subj', `/CN=${name}`, '-out', `${name}.pem`, ...more]
      execFileSync('openssl', args, { cwd: folder, stdio: 'pipe' })
    }
    issue('ca')
    issue('stranger')
    const leaf = ['-addext', 'subjectAltName=IP:127.0.0.1', '-addext', 'basicConstraints=CA:FALSE']
    issue('leaf', '-CA', 'ca.pem', '-CAkey', 'ca.key', ...leaf)
    const files = { 'ca-cert': 'ca.pem', cert: 'leaf.pem', key: 'leaf.key' }
    const args = Object.entries(files).flatMap(([name, file]) => [`--tls-${name}-file`, join(folder, file)])
    const { url, port } = await redisForTest({ tls: true, args })
    const [ca, cert, key, stranger] = [...Object.values(files), 'stranger.pem'].map((file) =>
      readFileSync(join(folder, file)),
    )

    expect(await limited(redisAt(url, { ca, cert, key }))()).toBe('ok')
    const savedOnWindows = `\ufeff${ca}`.replaceAll('\n', '\r\n')
    expect(await limited(redisAt(url, { ca: savedOnWindows, cert, key }))()).toBe('ok')
    expect((await refusalOf(redisAt(url, { cert, key }))).message).toContain('certificate')
    expect((await refusalOf(redisAt(url, { ca: stranger, cert, key }))).message).toContain('certificate')
    expect((await refusalOf(redisAt(`rediss://localhost:${port}`, { ca, cert, key }))).message).toContain('certificate')
    expect(await limited(redisAt(url, { ca }))()).toBe('STORE_UNAVAILABLE')
    expect(() => redisStore(`redis://127.0.0.1:${port}`, { ca })).toThrow('need a rediss:// URL')
  })
})
