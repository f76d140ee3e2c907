// Lists what redaction hides in the text files that are named on standard input, one a line, for judging false hits.
// Usage: find node_modules -name '*.js' | node bench/redaction-hits.mjs

import { readFileSync } from 'node:fs'
import { composeMiddleware, createRedactionMiddleware } from 'hookline'

let sent = ''
const complete = async ({ messages }) => {
  sent = messages[0].content
  return { id: 'r', content: '', finishReason: 'stop' }
}
const redacting = composeMiddleware([createRedactionMiddleware()]).wrap({ name: 'recorder', complete })

let bytes = 0
let hits = 0
for (const path of readFileSync(0, 'utf8').split('\n').filter(Boolean)) {
  const content = readFileSync(path, 'utf8')
  bytes += Buffer.byteLength(content)
  await redacting.complete({ messages: [{ role: 'user', content }] })
  // Even pieces are the text between placeholders, and odd ones their labels.
  const pieces = sent.split(/(?:\[|%5B)([A-Z_]+)_[bcdfghjkmnpqrstw]{8}(?:\]|%5D)/)
  for (let at = 1, start = pieces[0].length; at < pieces.length; at += 2) {
    const after = pieces[at + 1]
    const end = after === '' ? start : content.indexOf(after, start + 1)
    const cells = [content.slice(start, end).slice(0, 80), pieces[at - 1].slice(-40), after.slice(0, 20)]
    console.log([pieces[at], ...cells.map((cell) => JSON.stringify(cell)), path].join('\t'))
    start = end + after.length
    hits++
  }
}
console.error(`${hits} hits in ${(bytes / 1e6).toFixed(1)} MB`)
