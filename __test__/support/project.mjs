// A user's project in a temporary folder, with hookline installed in it.
import { execFile } from 'node:child_process'
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url))

export const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'))

/** The file name of the engine that was built here, and its platform. */
export const ENGINE = readdirSync(join(ROOT, 'dist')).find((file) =>
  file.includes(`.${process.platform}-${process.arch}`),
)
export const PLATFORM = ENGINE.split('.')[1]

/** Every `hookline/…` that is code. */
export const SUBPATHS = Object.entries(readJson(ROOT, 'package.json').exports).flatMap(([subpath, target]) =>
  subpath !== '.' && target.import ? [`hookline${subpath.slice(1)}`] : [],
)

/** Writes `files`, a map from path to text or JSON, under `folder`. */
export function writeFiles(folder, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true })
    writeFileSync(join(folder, path), typeof content === 'string' ? content : JSON.stringify(content))
  }
}

/** Runs a program until it exits by itself. It rejects, with all that was printed, unless the program succeeds. */
export async function run(cwd, program, args, env = {}, timeout = 240_000) {
  // On Windows npm is a batch file, which only a shell can start.
  const shell = process.platform === 'win32' && program === 'npm'
  try {
    return await promisify(execFile)(program, args, { cwd, env: { ...process.env, ...env }, timeout, shell })
  } catch (error) {
    error.message += `${error.stdout}${error.killed ? `\nIt had not exited after ${timeout} ms` : ''}`
    throw error
  }
}

export const node = (cwd, args, env) => run(cwd, process.execPath, args, env, 50_000)

/** An ES module project with nothing installed. */
export function emptyProject() {
  const project = join(realpathSync(mkdtempSync(join(tmpdir(), 'hookline-'))), 'project')
  writeFiles(project, { 'package.json': { private: true, type: 'module' } })
  return project
}

export const removeProject = (project) => rmSync(dirname(project), { recursive: true, force: true })

/** Lets a project import this checkout's development dependencies, which include every peer. */
export function lendDependencies(project) {
  symlinkSync(join(ROOT, 'node_modules'), join(project, '../node_modules'), 'junction')
}

/** A project that links to this checkout, as a workspace would. */
export function linkedProject() {
  const project = emptyProject()
  mkdirSync(join(project, 'node_modules'))
  symlinkSync(ROOT, join(project, 'node_modules/hookline'), 'junction')
  lendDependencies(project)
  return project
}

/** Packs `source` into the folder `destination`, and gives the tarball's path. */
export async function pack(source, destination) {
  const { stdout } = await run(destination, 'npm', ['pack', source, '--json'])
  return join(destination, JSON.parse(stdout)[0].filename)
}

/** A project that has installed the tarball of the present build, after the packages in `beside`, if any. */
export async function packedProject(beside = []) {
  const project = emptyProject()
  if (beside.length > 0) await run(project, 'npm', ['install', '--no-audit', '--ignore-scripts', ...beside])
  // npm 10 runs `prepare` even under --ignore-scripts, which would rebuild dist/ under the other tests.
  const { scripts, ...manifest } = readJson(ROOT, 'package.json')
  const source = join(project, '../source')
  writeFiles(source, { 'package.json': manifest })
  for (const path of manifest.files.filter((each) => existsSync(join(ROOT, each)))) {
    cpSync(join(ROOT, path), join(source, path), { recursive: true })
  }
  await run(project, 'npm', [
    'install',
    beside.length > 0 ? '--prefer-offline' : '--offline',
    '--no-audit',
    await pack(source, dirname(project)),
  ])
  return project
}

/** Compiles a project with strict settings, and gives what tsc has to say: nothing if all is well. */
export async function tsc(project, options = {}, include = ['.']) {
  const compilerOptions = { strict: true, target: 'es2023', module: 'nodenext', types: ['node'], ...options }
  writeFiles(project, { 'tsconfig.json': { compilerOptions, include } })
  const program = join(ROOT, 'node_modules/typescript/bin/tsc')
  return run(project, process.execPath, [program, '--pretty', 'false']).then(
    () => '',
    (error) => error.stdout || error.message,
  )
}
