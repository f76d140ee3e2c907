/** Finds the passages of a conversation that have the most, and the rarest, of some words. */

import { native } from '../../native.js'

const MAX_WORDS = 12
const MAX_WORD_LENGTH = 200
/** Words count together while they are on one line and this near. */
const PASSAGE_LENGTH = 240
/** What is shown on either side of a passage, of the lines next to it too. */
const MARGIN = 120
const MAX_PASSAGES = 12

interface Passage {
  ref: number
  start: number
  end: number
  /** One bit for each word that it has. */
  words: number
}

const escaped = (word: string): string => word.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')

function passagesIn(texts: readonly string[], words: string[], counts: number[]): Passage[] {
  const pattern = new RegExp(words.map((word) => `(${escaped(word)})`).join('|'), 'gi')
  const passages: Passage[] = []
  for (const [ref, text] of texts.entries()) {
    let open: Passage | undefined
    for (const match of text.matchAll(pattern)) {
      const { index: start } = match
      if (open === undefined || start > open.start + PASSAGE_LENGTH || text.slice(open.end, start).includes('\n')) {
        open = { ref, start, end: start, words: 0 }
        passages.push(open)
      }
      const word = match.indexOf(match[0], 1) - 1
      counts[word] = (counts[word] as number) + 1
      open.words |= 1 << word
      open.end = start + match[0].length
    }
  }
  return passages
}

/** From the start of a line, or else of a word, to the end of one. */
function surroundings(text: string, { start, end }: Passage): [number, number] {
  const before = text.slice(Math.max(start - MARGIN, 0), start)
  const after = text.slice(end, end + MARGIN)
  const from = start <= MARGIN ? 0 : before.indexOf(before.includes('\n') ? '\n' : ' ') + 1
  const to = end + MARGIN >= text.length ? after.length : after.lastIndexOf(after.includes('\n') ? '\n' : ' ')
  return [start - before.length + from, end + (to < 0 ? after.length : to)]
}

/** `texts` are by ref. Of passages that match equally, those of later messages come first. */
export function search(texts: readonly string[], query: string, tokens: number): string {
  const given = query.toLowerCase().match(/[^\s"]+/g) ?? []
  const distinct = [...new Set(given.map((word) => word.slice(0, MAX_WORD_LENGTH)))]
  const words = distinct.sort((a, b) => b.length - a.length).slice(0, MAX_WORDS)
  const counts = words.map(() => 0)
  const passages = words.length > 0 ? passagesIn(texts, words, counts) : []
  if (passages.length === 0) return 'Nothing matches. Try other words.'
  const scores = new Map<number, number>()
  const weigh = (bits: number): number =>
    counts.reduce((sum, count, word) => sum + ((bits >> word) & 1) / Math.log2(2 + count), 0)
  for (const { words } of passages) if (!scores.has(words)) scores.set(words, weigh(words))
  const scoreOf = ({ words }: Passage): number => scores.get(words) as number
  passages.sort((a, b) => scoreOf(b) - scoreOf(a) || b.ref - a.ref)
  const shown: string[] = []
  let left = tokens
  for (const passage of passages.slice(0, MAX_PASSAGES)) {
    const text = texts[passage.ref] as string
    const [from, to] = surroundings(text, passage)
    const found = `[ref ${passage.ref}, offset ${from}]\n${text.slice(from, to).toWellFormed()}`
    left -= native.estimateTokens(found)
    if (left < 0 && shown.length > 0) break
    shown.push(found)
  }
  const more = passages.length - shown.length
  return [...shown, ...(more > 0 ? [`[${more} more matches. Use rarer words to see them.]`] : [])].join('\n\n')
}
