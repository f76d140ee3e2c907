/** A page or a search gives a piece of a file, and redaction must know a secret in that piece. */

import { generateKeyPairSync, randomBytes } from 'node:crypto'
import { rootCertificates } from 'node:tls'
import { Agent, createContextMiddleware, createRedactionMiddleware, type FilesystemOptions } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { expect, it } from 'vitest'
import { sent, user } from '../context/fixtures.js'
import { type Call, workspace } from './workspace.js'

const pem = (kind, options, type = 'pkcs8') =>
  generateKeyPairSync(kind, options).privateKey.export({ type, format: 'pem' }) as string
const RSA = pem('rsa', { modulusLength: 2048 }, 'pkcs1')
const openSsh = randomBytes(387).toString('base64').replace(/.{70}/g, '$&\n')
const KEYS = {
  RSA,
  EC: pem('ec', { namedCurve: 'P-256' }, 'sec1'),
  Ed25519: pem('ed25519', {}),
  OpenSSH: `-----BEGIN OPENSSH PRIVATE KEY-----\n${openSsh}\n-----END OPENSSH PRIVATE KEY-----\n`,
  'with CRLF': RSA.replaceAll('\n', '\r\n'),
  'in YAML': `tls:\n  key: |\n${RSA.replace(/^(?=.)/gm, '    ')}port: 443\n`,
}

const linesOf = (key: string): string[] => key.match(/(?<=^ *)[\w+/=]+(?=\r?$)/gm) ?? []
const piecesOf = (text: string, length: number): string[] =>
  Array.from({ length: Math.max(text.length - length, 0) + 1 }, (_, at) => text.slice(at, at + length))

/** Each call has a run of its own, so that no result gives away what another is. */
async function leaks(
  file: string,
  calls: Call[],
  pieces: string[],
  options: Partial<FilesystemOptions> = {},
  own = {},
) {
  const { middleware } = workspace({ 'data.txt': file }, options)
  const leaked: string[] = []
  for (const [name, args] of calls) {
    const provider = scriptedProvider([{ toolCalls: [{ name, arguments: args }] }, 'Done.'])
    await new Agent({ provider, middleware: [createRedactionMiddleware(own), middleware] }).run('Go.')
    const { content = '', isError } = provider.requests[1]?.messages.at(-1) ?? {}
    if (isError || pieces.some((piece) => content.includes(piece))) leaked.push(`${JSON.stringify(args)}: ${content}`)
  }
  return leaked
}

const read = (args: object): Call => ['read_file', { filePath: 'data.txt', ...args }]
const search = (pattern: string, args = {}): Call => ['search_files', { pattern, ...args }]

it.each(Object.entries(KEYS))('no page and no search shows a line of a key: %s', async (_, key) => {
  const lines = linesOf(key)
  const calls = [
    ...lines.flatMap((_, at) =>
      [{}, { limit: 1 }, { limit: 2, skipBytes: 9 }].map((it) => read({ offset: at + 2, ...it })),
    ),
    ...lines.map((line) => search(line.slice(0, 8), { literal: true })),
    ...['.', '^[^-]+$', '[a-z]'].map((pattern) => search(pattern)),
  ]
  const pieces = lines.flatMap((line) => piecesOf(line, 12))
  expect(await leaks(key, calls, pieces)).toEqual([])
})

it('no cut within a long line splits a value, or parts it from its name', async () => {
  const token = `ghp_${randomBytes(18).toString('hex')}`
  const values = { token, password: 'tr0ub4dor-horse', card: '4111 1111 1111 1111', id: 'EMP-90817263', key: RSA }
  const filler = (mark: string) => Array.from({ length: 60 }, (_, at) => `${mark}${at}q`).join(' ')
  const file = JSON.stringify({ a: filler('a'), ...values, z: filler('z') })
  const pieces = [...linesOf(RSA), token.slice(4), values.password].flatMap((each) => piecesOf(each, 9))
  pieces.push('4111 ', '1 1111')
  const searches = file.match(/[az]\d+q/g)?.map((word) => search(word)) ?? []
  expect(await leaks(file, searches, [...pieces, '9081', '7263'], {}, { patterns: [/EMP-\d{8}/] })).toEqual([])
  const pages = Array.from({ length: 150 }, (_, at) => read({ skipBytes: 200 + at * (at < 100 ? 3 : 13) }))
  expect(await leaks(file, pages, pieces, { maxReadBytes: 100 })).toEqual([])
})

const BODY = linesOf(RSA).slice(3, 6)
const redacted = async (text: string) =>
  (await sent([user(text)], [createRedactionMiddleware(), createContextMiddleware()]))[0]?.content

it.each([
  BODY.join('\n'),
  BODY.map((line, at) => `    ${at + 4}\t${line}`).join('\n'),
  BODY.map((line, at) => `key.pem-${at + 4}-${line}`).join('\n'),
  BODY.map((line) => `+${line}`).join('\n'),
  BODY.map((line) => `  "${line}\\n" +`).join('\n'),
  JSON.stringify({ stdout: BODY.join('\n') }),
  JSON.stringify(BODY),
  `cert.pem:1:-----BEGIN CERTIFICATE-----\nkey.pem:5:${BODY[0]}`,
])("finds a key's lines in what another tool gives: %#", async (text) => {
  expect(await redacted(text)).not.toMatch(/[a-z0-9+/]{20}/i)
})

it.each([
  rootCertificates[0] as string,
  randomBytes(32).toString('hex'),
  `integrity sha384-${BODY[0]}`,
  JSON.stringify({ cursor: BODY[0] }),
  'AbstractSingletonProxyFactoryBeanConfigurationPropertiesResolver',
  "const pem = [\n  header,\n  keyBody,\n  '-----END PRIVATE KEY-----',\n]",
])('leaves alone what only looks like them: %#', async (text) => {
  expect(await redacted(text)).toBe(text)
})
