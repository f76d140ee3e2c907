/** The file tools, as a model sees them. */

import { type Handle, native } from '../../native.js'
import type { Tool, ToolCallInfo } from '../../tools/tool.js'
import { decodeListing } from './listing.js'
import { aCount, argumentsOf, decodeContent, PAGE_PROPERTIES, pageOf, perform } from './reading.js'

type Files = Handle<'filesystem'>

/** A read must see the writes before it, also one that waits for approval. */
const SEQUENCE = 'files'

/** A file, or its name, can be a download or part of a cloned repository. */
const READS = { readOnly: true, untrusted: true }

/** Each edit goes through the whole file. */
const MAX_EDITS = 1000

const filePath = { type: 'string', description: 'The path of the file, relative to the root directory.' }
const dirPath = { type: 'string', description: 'The directory, relative to the root directory. Defaults to the root.' }

const LIST = argumentsOf(
  {
    dirPath,
    recursive: { type: 'boolean', description: 'Whether to list what subdirectories hold too.' },
    limit: aCount(1, 'The most entries to list. Defaults to 1000.'),
    after: { type: 'string', description: 'Only to continue a listing, as its notice tells you.' },
  },
  [],
)

const SCOPE = {
  includeIgnored: { type: 'boolean', description: 'Whether to look at what .gitignore leaves out too.' },
  after: { type: 'string', description: 'Only to continue, as a notice tells you.' },
}

const FIND = argumentsOf(
  {
    glob: { type: 'string', description: 'Such as *.ts for a name at any depth, or src/**/*.{js,ts} for a path.' },
    dirPath,
    limit: aCount(1, 'The most files to give. Defaults to 200.'),
    ...SCOPE,
  },
  ['glob'],
)

const SEARCH = argumentsOf(
  {
    pattern: { type: 'string', minLength: 1, description: 'A regular expression as in ripgrep, for one line.' },
    dirPath: { type: 'string', description: 'A directory or one file. Defaults to the root directory.' },
    glob: { type: 'string', description: 'Only files that fit it, such as *.ts or src/**/*.{js,ts}.' },
    literal: { type: 'boolean', description: 'Whether `pattern` is plain text.' },
    ignoreCase: { type: 'boolean' },
    limit: aCount(1, 'The most lines to give. Defaults to 100.'),
    ...SCOPE,
  },
  ['pattern'],
)

const READ = argumentsOf({ filePath, ...PAGE_PROPERTIES }, ['filePath'])

const WRITE = argumentsOf({ filePath, content: { type: 'string', description: 'The whole content of the file.' } }, [
  'filePath',
  'content',
])

const ONE_EDIT = argumentsOf(
  {
    search: { type: 'string', description: 'Exact text of the file. It must occur once, unless `all` is set.' },
    replace: { type: 'string', description: 'The text to put in its place.' },
    all: { type: 'boolean', description: 'Whether to replace every occurrence.' },
  },
  ['search', 'replace'],
)

const EDIT = argumentsOf({ filePath, edits: { type: 'array', items: ONE_EDIT, minItems: 1, maxItems: MAX_EDITS } }, [
  'filePath',
  'edits',
])

const requestOf = (args: object, call: ToolCallInfo | undefined): string =>
  JSON.stringify({ ...args, audience: call?.audience }, (_, value: unknown) =>
    typeof value === 'string' ? value.toWellFormed() : value,
  )

export const listFiles = (files: Files): Tool => ({
  name: 'list_files',
  description: 'Lists files and directories, sorted by name. A long listing ends with a notice on how to continue.',
  parameters: LIST,
  ...READS,
  sequence: SEQUENCE,
  execute: (args, call) => perform(() => native.listFiles(files, requestOf(args, call)), call).then(decodeListing),
})

export const findFiles = (files: Files): Tool => ({
  name: 'find_files',
  description: 'Finds files by a glob, and gives their paths, sorted.',
  parameters: FIND,
  ...READS,
  sequence: SEQUENCE,
  execute: (args, call) => perform(() => native.findFiles(files, requestOf(args, call)), call),
})

export const searchFiles = (files: Files): Tool => ({
  name: 'search_files',
  description: 'Searches the text of files, and gives each matching line as path:line:text, sorted by path.',
  parameters: SEARCH,
  ...READS,
  sequence: SEQUENCE,
  execute: (args, call) => perform(() => native.searchFiles(files, requestOf(args, call)), call),
})

export const readFile = (files: Files): Tool => ({
  name: 'read_file',
  description: 'Reads a text file or an image. A long file ends with a notice in brackets on how to continue.',
  parameters: READ,
  ...READS,
  sequence: SEQUENCE,
  execute: (args, call) =>
    perform(() => native.readFile(files, args.filePath as string, pageOf(args, call)), call).then(decodeContent),
})

export const writeFile = (files: Files): Tool => ({
  name: 'write_file',
  description: 'Creates a file, with any missing directories, or replaces all of its content.',
  parameters: WRITE,
  sequence: SEQUENCE,
  // An edit needs none: it keeps whatever else has changed, and fails by itself if its own text has.
  precondition: (args, call) => perform(() => native.fileVersion(files, args.filePath as string), call),
  execute: (args, call) =>
    perform(
      () => native.writeFile(files, args.filePath as string, args.content as string, call?.audience === 'program'),
      call,
    ),
})

export const searchAndReplace = (files: Files): Tool => ({
  name: 'search_and_replace',
  description:
    'Replaces literal text in a file. The edits apply one after another. If any of them fails, nothing is changed.',
  parameters: EDIT,
  sequence: SEQUENCE,
  execute: (args, call) =>
    perform(() => native.editFile(files, args.filePath as string, JSON.stringify(args.edits)), call),
})
