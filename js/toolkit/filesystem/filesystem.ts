import { resolve } from 'node:path'
import { callNative, native } from '../../native.js'
import { aBoolean, aListOf, aName, anInteger, checkOptions, required } from '../../options.js'
import type { Middleware } from '../../pipeline/middleware.js'
import type { Tool } from '../../tools/tool.js'
import { listFiles, readFile, searchAndReplace, writeFile } from './tools.js'

export interface FilesystemOptions {
  /** An existing directory. A relative path counts from the working directory at the time of this call. */
  rootDirectory: string
  /** Offers only `list_files` and `read_file`. Defaults to false. */
  readOnly?: boolean
  /** The size of one page of a text file or a listing. Defaults to 256 KiB. */
  maxReadBytes?: number
  /**
   * Globs, as in a `.gitignore`, that no tool may read, list or write. Defaults to `.git`, `.env` files other than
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
 * Gives a model `list_files`, `read_file`, `write_file` and `search_and_replace` in one directory, which no path or
 * link leads out of.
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
  const tools = readOnly ? [listFiles, readFile] : [listFiles, readFile, writeFile, searchAndReplace]
  return { name: 'filesystem', tools: tools.map((tool) => tool(files)) }
}
