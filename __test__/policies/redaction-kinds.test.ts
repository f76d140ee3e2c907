import { Agent, composeMiddleware, createRedactionMiddleware, defineTool } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it } from 'vitest'
import { ask, collect, model, reply, STOP, streamingModel, textOf, through } from '../support/calls'

const echo = () => model(({ messages }) => reply(messages.at(-1).content))
const labelled = (text) => text.replace(/\[([A-Z_]+)_[a-z]{8,}\]/g, '<$1>')

/** What the provider sees of `text`. It also checks the way back. */
async function seen(text, options) {
  const provider = echo()
  expect((await through([createRedactionMiddleware(options)], provider).complete(ask(text))).content).toBe(text)
  return labelled(provider.calls[0].request.messages[0].content)
}

/** Each line has its values between « and ». */
const CASES = {
  CARD: [
    ...['\u00a0', '\u202f', '\u2009', '.', '  ', '\u2011', ' - ', '&nbsp;'].map(
      (gap) => `Use «${Array(4).fill('4242').join(gap)}».`,
    ),
    'card «4242 4242  4242-4242» 12/28',
    '{"cardNumber":"«675900000018»"}',
    'card:\n«4242 4242\n4242 4242» 12/28',
    '> Please use «4242 4242 4242\r\n> 4242».',
    '{"body":"My Amex is «3782\\n822463 10005»"}',
  ],
  PHONE: [
    '«+1\u00a0415\u00a0555\u00a00134» «+33\u202f6\u202f12\u202f34\u202f56\u202f78»',
    '«+1  415  555  0134», «415\u2013555\u20130134», «415.555.0134»',
    '«(+44) 20 7946 0958» and «+44 (0)20 7946 0958»',
    '{"phone":"«4155550134»","homePhone":"«5550188»","mobile_number":"«612345678»"}',
    'Tel.: «030/1234567»',
    'Phones: «555 0134», «555 0199» or «555 0177»',
    'You can reach me at «91 234 56 78».',
    'my number is «6123 4567»',
    'WhatsApp «9876543210»',
    '«555 0134» (office)',
    '«(11) 91234-5678», «0470 12 34 56», «415-555-0134 ext. 12», «415-555-0135x7»',
    '我的手机号是«13812345678»',
  ],
  SSN: ['It is «219-09-9999».', 'SSN: «219099999»', 'my social security number is «219 09 9999»'],
  IP_ADDRESS: [
    '«93.184.216.34» - - "GET /"',
    'host «192.0.2.11» is «192.0.2.11», in 192.0.2.112',
    'from «93.184.216.34»:443, host «5.6.7.8».',
    'at «2606:2800:220:1:248:1893:25c8:1946», [«2a03:2880::1»]:80',
  ],
  IBAN: ['«de89370400440532013000»', '«gb82 west 1234 5698 7654 32» is mine', '«BE68\u00a05390\u00a00754\u00a07034»'],
  API_KEY: [
    `«SG.${'a1B'.repeat(7)}x.${'c2D'.repeat(14)}y».`,
    `«shpat_${'a1'.repeat(16)}» «dop_v1_${'b2'.repeat(32)}» «GOCSPX-${'c3D'.repeat(9)}»`,
    `https://«hooks.slack.com/services/T0123ABCD/B0123ABCD/${'e4F'.repeat(8)}»`,
  ],
  SECRET: [
    'Log in with «Tr0ub4dor!x9»',
    'Your password has been reset to `«hunter22»`.',
    'The password for ann is **«sunny2024!»**',
    '**Password:** «hunter22»',
    'The API key is «9f86d081884c7d659a2feaa0c55ad015».',
    'Here you go: «xK9#mPq2$vL»',
    '<password>«hunter2222»</password> <wsse:Password Type="text">«swordfish»</wsse:Password>',
    '<apiKey><![CDATA[«9f86d081884c7d659a2feaa0»]]></apiKey>',
    '<td>Password:</td><td>«Winter2026!»</td> <b>Password:</b> «hunter22»',
    '<th>Password</th>\n  <td class="a">«Winter2026»</td>',
    '<input type="password" value="«hunter22»"> {"name":"DB_PASSWORD","value":"«hunter23»"}',
    '- name: DB_PASSWORD\n  value: «hunter22»',
    'pw: «Tr0ub4dor3»\nDB_PW=«swordfish»',
    'User: ann\nPassword: «sunshine»\n',
    'my password is "«correct horse battery»", and the passphrase was “«open sesame»”',
    'Cookie: theme=dark; session=«9f8b7c6d5e4f3a2b1c0d9e8f7a6b5c4d»; PHPSESSID=«abcd1234»',
    'Set-Cookie: connect.sid=«s%3AaB3dE5fG7hJ9kL1mN3pQ.xYz»; Domain=a1b2c3.d4e5f6.example.com; HttpOnly',
    '{"set-cookie":["id=«aB3dE5fG7hJ9kL1mN3pQ»; Path=/"]}',
    'curl -u admin:«s3cretpw9» https://x.test',
    'curl https://x.test \\\n  --user "admin:«swordfish»"',
    "mysql -uroot -p«S3cretpw9» db; mysqldump -u app -p'«swordfish»' db",
    'sshpass -p «swordfish» ssh a; login --password «hunter22» -password=«hunter23»',
    'exp 12/28 cvv «737», {"cvc":"«8123»"}, CVV2: «044»',
    'my PIN is «482913», {"pin":"«4821»"}',
  ],
}

describe.each(Object.entries(CASES))('%s', (label, lines) => {
  it.each(lines)('%s', async (line) => {
    expect(await seen(line.replace(/[«»]/g, ''))).toBe(line.replace(/«.*?»/gs, `<${label}>`))
  })
})

it.each([
  '10.0.0.7 172.16.4.2 192.168.1.10 127.0.0.1 169.254.3.4 255.255.255.0 8.8.8.8 ::1 fe80::1:2:3',
  'version 45.2.61.7, Chrome/120.0.0.0, section 4.2.1.3, lib==41.50.2.1, 1.3.6.1.4.1.311',
  '{"id":4155550134,"calledAt":1700000000,"iphone":12345678}',
  'Call me on 2024-05-06. The office: 1 200 000. Order 555 0134, 000-12-3456, A1-219-09-9999',
  '4111  1111  1111  1111  4112  3050',
  'The password is hashed with sha256. Log in with OAuth2. I like my iPhone15! Array2D#get x1*Width2',
  'login <user> <password> now, <password>{{env.PW}}</password>, List<Token>parse1(a)</b>',
  '<td>password</td><td>Uint8Array</td> <th>Password</th><th>Created</th> <code>password</code> utf8mb4',
  'Password: changed\npassword: boolean\nThe password is "incorrect". log("password is " + typed + " here")',
  'Cookie: theme=dark; lang=en-GB; session=$SESSION_ID2',
  'curl -u user:password a; curl -u "$USER:$PASS" a && docker run -u 1000:1000 --name mysql -p3306:3306 a',
  'find mysql -print; mysql -u root -p shop; mkdir -p build2024; --password   Sets it, --password string',
  '[queryid=6133553607493706416] [unique_id "Urf@f12qgHIAACrF"] Chrome/39.0.2171.59 Mobile Safari',
  'Message-ID: <3469A91.D10AF4C@example.com>',
  'pin 1234 of the chip, spin: 2000, a CVV has 3 digits',
  '4242 4242\n4242 4242\n1881 5120',
])('leaves %s alone', async (line) => {
  expect(await seen(line)).toBe(line)
})

it.each([
  '1.',
  '1  ',
  '2abc:',
  'a1!',
  'tel 1234567 ',
  'de12 ',
  'key\0',
  'SG.',
  'cookie=',
  ' -pabcd',
  '<pwd>',
  'pwd:<a ',
  '4242\n',
])('ends on 200 kB of %j', async (unit) => {
  expect(await seen(unit.repeat(200_000 / unit.length))).toBeTypeOf('string')
})

it('hides what a reply has restored from a process that never saw its source', async () => {
  const tools = [
    defineTool({
      name: 'reset',
      description: '',
      parameters: {},
      execute: () => ({ password: 'hunter22', phone: '4155550134' }),
    }),
  ]
  const provider = scriptedProvider([
    { toolCalls: [{ name: 'reset', arguments: {} }] },
    ({ messages }) => `Log in with ${JSON.parse(messages.at(-1).content).password}`,
  ])
  const { content } = await new Agent({ provider, tools, middleware: [createRedactionMiddleware()] }).run('Reset it')
  expect(content).toBe('Log in with hunter22')
  const toolCalls = [{ id: 'c', name: 'save', arguments: { db_password: 'pa55word', phone: '4155550134' } }]
  const other = echo()
  await through([createRedactionMiddleware()], other).complete({
    messages: [
      { role: 'assistant', content, toolCalls },
      { role: 'tool', toolCallId: 'c', content: 'Saved' },
    ],
  })
  expect(JSON.stringify(other.calls[0].request.messages)).not.toMatch(/hunter22|pa55word|4155550134/)
})

describe('a detector of the user’s', () => {
  const names = (text) => text.match(/Ann Lee|Bob/g) ?? []
  const later = async (text) => names(text)

  it.each([names, later])('hides its values everywhere, and they come back', async (name) => {
    expect(await seen('Ann Lee, Bob, Bobby, a@b.co', { detectors: { fullName: name } })).toBe(
      '<FULL_NAME>, <FULL_NAME>, Bobby, <EMAIL>',
    )
    const provider = streamingModel(function* ({ messages }) {
      yield* messages[0].content
      yield STOP
    })
    const wrapped = through([createRedactionMiddleware({ detectors: { name } })], provider)
    expect(textOf(await collect(wrapped.stream(ask('Hi Ann Lee'))))).toBe('Hi Ann Lee')
    expect(labelled(provider.calls[0].request.messages[0].content)).toBe('Hi <NAME>')
  })

  it('sees each text once for a principal, and its values stay hidden as the conversation grows', async () => {
    const shown = []
    const name = async (text, { principal }) => {
      shown.push([principal, text])
      return names(text)
    }
    const provider = echo()
    const wrapped = through([createRedactionMiddleware({ detectors: { name } })], provider)
    const messages = []
    for (let turn = 0; turn < 20; turn++) {
      messages.push({ role: 'user', content: turn === 3 ? 'I am Bob' : `Turn ${turn}` })
      await wrapped.complete({ messages }, { principal: 'a' })
    }
    await wrapped.complete(ask('I am Bob'), { principal: 'b' })
    expect(shown).toEqual([...messages.map(({ content }) => ['a', content]), ['b', 'I am Bob']])
    expect(JSON.stringify(provider.calls.map(({ request }) => request.messages))).not.toContain('Bob')
  })

  it('covers the manual methods', async () => {
    const pipeline = composeMiddleware([createRedactionMiddleware({ detectors: { name: later } })])
    const request = ask('Hi Bob')
    const context = await pipeline.runBeforeRequest({ request, messages: request.messages, tools: [], metadata: {} })
    expect(labelled(context.request.messages[0].content)).toBe('Hi <NAME>')
  })

  it.each([
    [() => Promise.reject(new Error('down')), 'down'],
    [() => 'Bob', '`detectors.name` must return a list of strings'],
    [async () => undefined, '`detectors.name` must return a list of strings'],
  ])('stops the call if it fails', async (name, message) => {
    const provider = echo()
    const wrapped = through([createRedactionMiddleware({ detectors: { name } })], provider)
    await expect(wrapped.complete(ask('Bob'))).rejects.toThrow(message)
    expect(provider.calls).toHaveLength(0)
  })

  it('is told of an abort, and nothing is sent', async () => {
    const [provider, controller] = [echo(), new AbortController()]
    const name = (_, { signal }) =>
      new Promise((resolve) => {
        signal.addEventListener('abort', () => resolve([]))
        queueMicrotask(() => controller.abort(new Error('left')))
      })
    const wrapped = through([createRedactionMiddleware({ detectors: { name } })], provider)
    await expect(wrapped.complete(ask('Bob'), { signal: controller.signal })).rejects.toThrow('left')
    await new Promise(setImmediate)
    expect(provider.calls).toHaveLength(0)
  })

  it('must be a function', () => {
    expect(() => createRedactionMiddleware({ detectors: { name: /a/ } })).toThrow('`detectors`')
  })
})
