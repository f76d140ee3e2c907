// The error of the token estimate against OpenAI's two tokenisers, on text that the development dependencies ship.

import { readFileSync } from 'node:fs'
import { countTokens as cl100k } from 'gpt-tokenizer/encoding/cl100k_base'
import { countTokens as o200k } from 'gpt-tokenizer/encoding/o200k_base'
import { native } from '../../dist/core.cjs'
import { compare, note } from '../measure.mjs'

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8')
/** The lines of a Markdown file that are sentences. */
const prose = (path) =>
  read(path)
    .replace(/```.*?```|\(http[^)]*\)|<[^>]*>/gs, '')
    .split('\n')
    .filter((line) => line.length > 30 && !/^\s*[|[!]/.test(line))
    .join('\n')
const messages = (language) =>
  Object.values(
    JSON.parse(
      read(`node_modules/@napi-rs/cli/node_modules/typescript/lib/${language}/diagnosticMessages.generated.json`),
    ),
  ).join('\n')

const TEXTS = {
  'English, manuals': ['pino', 'lru-cache', 'rate-limiter-flexible']
    .map((name) => prose(`node_modules/${name}/README.md`))
    .join('\n'),
  'English, a licence': read('node_modules/typescript/LICENSE'),
  'code, TypeScript': read('node_modules/openai/src/client.ts'),
  'code, JavaScript': read('node_modules/pino/lib/tools.js'),
  'code, JSON': read('node_modules/openai/package.json'),
  'Chinese, a manual': prose('node_modules/@biomejs/biome/README.zh-CN.md'),
  'Chinese, compiler messages': messages('zh-cn'),
  'Japanese, compiler messages': messages('ja'),
  'Russian, compiler messages': messages('ru'),
  'German, compiler messages': messages('de'),
}

const error = (text, count) => {
  const percent = Math.round((native.estimateTokens(text) / count(text) - 1) * 100)
  return `${percent > 0 ? '+' : ''}${percent}%`
}
for (const [name, text] of Object.entries(TEXTS))
  note(`error on ${name}`, `${error(text, o200k)} (o200k), ${error(text, cl100k)} (cl100k)`)

const text = TEXTS['English, manuals']
await compare({
  work: `estimating ${text.length} characters`,
  ours: () => native.estimateTokens(text),
  peers: { 'gpt-tokenizer': () => o200k(text) },
})
