/** Temporary folders, and tool calls made as a model makes them. */

import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { Agent, type FilesystemOptions, filesystem, type Middleware, type ToolResult } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { onTestFinished } from 'vitest'

export const isWindows = process.platform === 'win32'

export type Files = Record<string, string | Uint8Array>
export type Call = [name: string, args: Record<string, unknown>]

export function put(folder: string, files: Files): void {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true })
    writeFileSync(join(folder, path), content)
  }
}

/** A folder that is removed when the test ends. */
export function tempFolder(files: Files = {}): string {
  const folder = realpathSync.native(mkdtempSync(join(tmpdir(), 'hookline-')))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  put(folder, files)
  return folder
}

/** Makes the calls in one turn of an agent. */
export async function turn(middleware: Middleware[], calls: Call[]): Promise<ToolResult[]> {
  const provider = scriptedProvider([{ toolCalls: calls.map(([name, args]) => ({ name, arguments: args })) }, 'Done.'])
  return (await new Agent({ provider, middleware }).run('Go.')).toolResults ?? []
}

/** Gives the call's result, or throws the error that the model would read. */
export async function callTool<T = string>(middleware: Middleware, ...call: Call): Promise<T> {
  const [{ result, error }] = (await turn([middleware], [call])) as [ToolResult]
  if (error !== undefined) throw new Error(error)
  return result as T
}

export interface Item {
  path: string
  isDirectory: boolean
  notice?: string
  after?: string
}

/** A root named `box`, beside a folder `box2` that must stay out of reach. */
export function workspace(files: Files = {}, options: Partial<FilesystemOptions> = {}) {
  const parent = tempFolder({ 'box2/secret.txt': 'secret' })
  const root = join(parent, 'box')
  mkdirSync(root)
  put(root, files)
  const middleware = filesystem({ rootDirectory: root, ...options })
  return {
    parent,
    root,
    outside: join(parent, 'box2'),
    middleware,
    bytes: (path: string) => readFileSync(join(root, path)),
    text: (path: string) => readFileSync(join(root, path), 'utf8'),
    list: (args: object = {}) => callTool<Item[]>(middleware, 'list_files', { ...args }),
    read: (filePath: string, args: object = {}) => callTool(middleware, 'read_file', { filePath, ...args }),
    write: (filePath: string, content: string) => callTool(middleware, 'write_file', { filePath, content }),
    edit: (filePath: string, ...edits: object[]) => callTool(middleware, 'search_and_replace', { filePath, edits }),
  }
}

/** The same seed gives the same choices. */
export function seeded(seed: number) {
  let state = seed
  const below = (bound: number): number => {
    state = (Math.imul(state, 1103515245) + 12345) >>> 0
    return (state >>> 12) % bound
  }
  const pick = <T>(items: readonly T[]): T => items[below(items.length)] as T
  const text = (pieces: readonly string[], most: number) =>
    Array.from({ length: below(most + 1) }, () => pick(pieces)).join('')
  return { below, pick, text }
}

/** One pixel. */
export const PNG = Buffer.from(
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==',
  'base64',
)
