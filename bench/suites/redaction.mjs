// Redacting a request, beside the same patterns as JavaScript regular expressions with the same checksums.
// The peer does less: it has fewer key families and cue words, weighs no candidate by its neighbours, and does not
// look for a value where it recurs.

import { readFileSync } from 'node:fs'
import { composeMiddleware, createRedactionMiddleware } from 'hookline'
import { CHINESE, compare, conversation } from '../measure.mjs'

const symbols = (text) => text.toUpperCase().replace(/[^0-9A-Z]/g, '')
const luhn = (text) =>
  [...symbols(text)]
    .reverse()
    .reduce((sum, digit, at) => sum + (at % 2 ? Number('0246813579'[digit]) : Number(digit)), 0) %
    10 ===
  0
const mod97 = (text) => {
  const all = symbols(text)
  return (
    [...all.slice(4), ...all.slice(0, 4)].reduce(
      (rest, each) => (rest * (each > '9' ? 100 : 10) + Number.parseInt(each, 36)) % 97,
      0,
    ) === 1
  )
}

const PATTERNS = [
  [
    'API_KEY',
    /(?:sk-|xai-|glpat-|xox[abeprs]-|github_pat_|whsec_|[sr]k_live_|[sr]k_test_)[\w-]{16,}|(?:gh[pousr]_|hf_|gsk_|npm_)[A-Za-z0-9]{30,}|AIza[\w-]{35}|A[KS]IA[0-9A-Z]{16}|eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]+/g,
  ],
  [
    'PRIVATE_KEY',
    /-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:(?:-?[^-])*-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----|(?:(?:[ \t\r\n]|\\+[nr])*[A-Za-z0-9+/=]{16,})+)/g,
  ],
  ['EMAIL', /[A-Za-z0-9_À-ÖØ-öø-ɏ][A-Za-z0-9._%+'À-ÖØ-öø-ɏ-]*(?:@|%40)(?:[A-Za-z0-9À-ÖØ-öø-ɏ-]+\.)+[A-Za-z]{2,}/g],
  ['IBAN', /\b[A-Z]{2}\d{2}(?:[ \u00a0\u202f]?[A-Z0-9]){11,30}\b/gi, mod97],
  ['CARD', /\b(?:[3-6]\d{3}|2[1-7]\d\d|1800)(?:[ .\n\u00a0\u202f-]{0,2}\d){8,15}\b/g, luhn],
  ['SSN', /\b\d{3}-\d\d-\d{4}\b|\b(?:ssn|social security)\D{1,20}\d{3}[ .]?\d\d[ .]?\d{4}\b/gi],
  ['IP_ADDRESS', /\b(?:\d{1,3}\.){3}\d{1,3}\b|\b[0-9a-f]{4}(?::[0-9a-f]{0,4}){3,7}\b/gi],
  [
    'PHONE',
    /\b(?:(?:tele)?phone|tel|mobile|cell|fax|call|text|reach|contact|office)\b\D{1,20}\d(?:[ .()-]{0,2}\d){6,14}\b/gi,
  ],
  [
    'SECRET',
    /\b(?:password|token|key|secret|log in)\b[a-z ]{0,40} (?:is|was|to|with):? (?:\S*\d\S*|"[\w ]{6,80}")|\b(?:cv[vc]|pin)(?: is)?\W{1,7}\d{3,8}\b/gi,
  ],
  [
    'PHONE',
    /(?:\B\+[1-9](?:[ .-]?\(?\d\)?){7,14}|(?:\b1[ .-])?(?:\(\d{3}\) ?|\b\d{3}[ .-])\d{3}[ .-]\d{4}|\b0[1-9]\d{0,3}[ -]\d{3,4}[ -]?\d{3,4}|\b0[1-9](?:[ .]\d\d){4})\b/g,
  ],
  [
    'SECRET',
    /(?:secret|pass(?:word|wd|phrase)?|pwd?|token|key(?:_base)?|credentials?|sig(?:nature)?)(?:\\{0,7}["'])?[ \t]{0,16}(?::=|=>|[:=>]|value=|<\/t[dh]>)[ \t]{0,16}\S{6,}/gi,
  ],
  [
    'SECRET',
    /:\/\/[\w.%+-]{0,64}:[^\s/"\\`]{4,200}@|(?:Bearer|bearer|Basic) [\w.~+/-]{16,}=*|[Cc]ookie: .+|curl .{0,512}-u \S+|mysql.{0,512} -p\S+/g,
  ],
]

const provider = { name: 'instant', complete: async () => ({ id: 'r', content: 'Done', finishReason: 'stop' }) }

function byHand({ messages }) {
  const placeholders = new Map()
  const redact = (text, [label, pattern, check]) =>
    text.replace(pattern, (value) => {
      if (check && !check(value)) return value
      if (!placeholders.has(value)) placeholders.set(value, `[${label}_${placeholders.size}]`)
      return placeholders.get(value)
    })
  return provider.complete({
    messages: messages.map((each) => ({ ...each, content: PATTERNS.reduce(redact, each.content) })),
  })
}

const MEGABYTE = 2 ** 20
const one = (content) => [{ role: 'user', content: Buffer.from(content).toString() }]
const fill = (unit) => unit.repeat(Math.ceil(MEGABYTE / unit.length)).slice(0, MEGABYTE)
const secretAt = (at) =>
  [`user${at}@example.com`, '4111 1111 1111 1111', `+44 20 7946 ${1000 + at}`, 'DE89370400440532013000'][at % 4]
const withSecrets = (messages) => messages.map((each, at) => ({ ...each, content: `${each.content} ${secretAt(at)}.` }))
const joined = (messages) => one(messages.map(({ content }) => content).join('\n'))
const record = (at) => ({
  id: 100_000 + at * 37,
  at: new Date(1.7e12 + at * 1e7).toISOString(),
  total: (at * 1.37).toFixed(2),
  note: 'Paid\nin full',
})

const INPUTS = {
  '1 MB of prose, a value every 500 characters': joined(withSecrets(conversation(2000))),
  '1 MB of prose without a match': joined(conversation(2100)),
  '1 MB of source code': one(fill(readFileSync(new URL('../../js/driver/task.ts', import.meta.url), 'utf8'))),
  '1 MB of JSON records': one(JSON.stringify(Array.from({ length: 12_000 }, (_, at) => record(at)))),
  '1 MB of Chinese': joined(withSecrets(conversation(800, { words: CHINESE }))),
  '2,000 messages': withSecrets(conversation(2000)),
  '2 messages': withSecrets(conversation(2)),
}

const redacting = composeMiddleware([createRedactionMiddleware()]).wrap(provider)
for (const [work, messages] of Object.entries(INPUTS)) {
  await compare({
    work,
    ours: () => redacting.complete({ messages }),
    peers: { RegExp: () => byHand({ messages }) },
    target: 2,
  })
}
