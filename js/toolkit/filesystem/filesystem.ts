import { resolve } from 'node:path'
import { callNative, native } from '../../native.js'
import { aBoolean, aListOf, aName, anInteger, checkOptions, required } from '../../options.js'
import type { Middleware } from '../../pipeline/middleware.js'
import { SOURCE, type Tool } from '../../tools/tool.js'
import { findFiles, listFiles, readFile, searchAndReplace, searchFiles, writeFile } from './tools.js'

export interface FilesystemOptions {
  /** An existing directory. A relative path counts from the working directory at the time of this call. */
  rootDirectory: string
  /** Leaves out `write_file` and `search_and_replace`. Defaults to false. */
  readOnly?: boolean
  /** The size of one page of a text file, a listing or a search. Defaults to 12 KiB, about 3,000 tokens. */
  maxReadBytes?: number
  /**
   * Globs, as in a `.gitignore`, that no tool may read, list, search or write. Defaults to `.git`, `.env` files other than
   * examples, private keys and credential files. `'...'` in the list stands for those, and `[]` denies nothing.
   */
  deny?: readonly string[]
}

export interface FilesystemMiddleware extends Middleware {
  tools: Tool[]
}

/** A page holds at least one character. */
const SMALLEST_PAGE_BYTES = 4
/** Keeps a page well within the longest string that JavaScript has. */
const LARGEST_PAGE_BYTES = 128 * 2 ** 20

/**
 * Gives a model `list_files`, `find_files`, `search_files`, `read_file`, `write_file` and `search_and_replace` in one
 * directory, which no path or link leads out of.
 *
 * @example
 * new Agent({ provider, middleware: [filesystem({ rootDirectory: './workspace' })] })
 */
export function filesystem(options: FilesystemOptions): FilesystemMiddleware {
  checkOptions('filesystem', options, {
    rootDirectory: required(aName),
    readOnly: aBoolean,
    maxReadBytes: anInteger(SMALLEST_PAGE_BYTES),
    deny: aListOf(aName),
  })
  const { rootDirectory, readOnly, maxReadBytes, deny } = options
  const pageBytes = maxReadBytes && Math.min(maxReadBytes, LARGEST_PAGE_BYTES)
  const files = callNative(() => native.openFilesystem(resolve(rootDirectory), pageBytes, deny?.slice()))
  const tools = [listFiles, readFile, ...(readOnly ? [] : [writeFile, searchAndReplace]), findFiles, searchFiles]
  const source = JSON.stringify([resolve(rootDirectory), pageBytes, deny])
  return { name: 'filesystem', tools: tools.map((tool) => ({ ...tool(files), [SOURCE]: source })) }
}
