/** Reads the README and the pages under docs/. */

import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url))

export interface Block {
  language: string
  /** From `file=NAME` in the fence. */
  file: string | undefined
  /** From `output` in the fence: it holds what the block before it prints. */
  isOutput: boolean
  /** The line of the opening fence. */
  line: number
  code: string
}

export interface Page {
  /** From the repository's root, with forward slashes. */
  path: string
  blocks: Block[]
  /** The text outside the blocks. */
  prose: string
}

const FENCED = /^( *)(`{3,})(.*)\n([\s\S]*?)^\1\2 *$/gm

export function readPage(path: string): Page {
  const text = readFileSync(join(ROOT, path), 'utf8').replaceAll('\r\n', '\n')
  const blocks = Array.from(text.matchAll(FENCED), ({ 1: indent, 3: info = '', 4: code = '', index }) => ({
    language: info.trim().split(' ')[0] ?? '',
    file: info.match(/\bfile=(\S+)/)?.[1],
    isOutput: info.split(' ').includes('output'),
    line: text.slice(0, index).split('\n').length,
    code: code.replace(new RegExp(`^${indent}`, 'gm'), ''),
  }))
  return { path, blocks, prose: text.replace(FENCED, '') }
}

const inDocs = readdirSync(join(ROOT, 'docs'), { recursive: true, encoding: 'utf8' })

export const PAGES = [...readdirSync(ROOT), ...inDocs.map((path) => `docs/${path.replaceAll('\\', '/')}`)]
  .filter((path) => path.endsWith('.md'))
  .map(readPage)
