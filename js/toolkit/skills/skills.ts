import { resolve } from 'node:path'
import { SKILL_TOOL } from '../../builtins/context/conversation.js'
import { runJob } from '../../driver/job.js'
import { callNative, type Handle, native } from '../../native.js'
import { aFunction, aListOf, aName, checkOptions } from '../../options.js'
import type { Middleware } from '../../pipeline/middleware.js'
import type { Tool } from '../../tools/tool.js'
import { argumentsOf, decodeContent, PAGE_PROPERTIES, pageOf, perform } from '../filesystem/reading.js'
import { PromptBlock } from '../prompt-block.js'

export interface SkillsOptions {
  /** The folders to search. Of two skills with one name, that of the later path wins. Defaults to `['skills']`. */
  skillPaths?: readonly string[]
  /** Gets each warning, in place of `process.emitWarning`. Throw from it to refuse a flawed skill. */
  onWarning?: (warning: SkillWarning) => void
}

export interface Skill {
  name: string
  description: string
  /** Of its `SKILL.md`. */
  path: string
}

export interface SkillWarning {
  path: string
  /** Completes a sentence that starts with the path. */
  reason: string
  /** False for a skill that was loaded all the same. */
  skipped: boolean
}

export interface SkillsMiddleware extends Middleware {
  /** What was found, sorted by name. */
  readonly skills: readonly Skill[]
  /** `use_skill`, or nothing if there are no skills. */
  tools: Tool[]
}

/**
 * Lists the skills under `skillPaths` in the system prompt, and gives the model `use_skill` to load one.
 * It searches once, before it returns. A skill's files are read each time that it is used.
 *
 * @example
 * new Agent({ provider, middleware: [skills({ skillPaths: ['./skills'] })] })
 */
export function skills(options: SkillsOptions = {}): SkillsMiddleware {
  const paths = pathsOf('skills', options)
  const catalogue = native.skillCatalogue()
  const found = callNative(() => native.discoverSkillsNow(catalogue, paths))
  return middlewareOf(catalogue, found, options)
}

/**
 * Like `skills`, but it searches off the event loop: for a server that looks for skills again while it runs.
 *
 * @example
 * new Agent({ provider, middleware: [await loadSkills({ skillPaths: [`./tenants/${id}/skills`] })] })
 */
export async function loadSkills(options: SkillsOptions = {}): Promise<SkillsMiddleware> {
  const paths = pathsOf('loadSkills', options)
  const catalogue = native.skillCatalogue()
  const found = await runJob(callNative(() => native.discoverSkills(catalogue, paths)))
  return middlewareOf(catalogue, found, options)
}

function pathsOf(where: string, options: SkillsOptions): string {
  checkOptions(where, options, { skillPaths: aListOf(aName), onWarning: aFunction })
  return JSON.stringify((options.skillPaths ?? ['skills']).map((path) => resolve(path).toWellFormed()))
}

function emitWarning({ path, reason, skipped }: SkillWarning): void {
  const message = `Skills: ${skipped ? 'skipped' : 'loaded'} ${JSON.stringify(path)}, which ${reason}`
  process.emitWarning(message, { type: 'HooklineWarning', code: skipped ? 'SKILL_SKIPPED' : 'SKILL_FLAWED' })
}

function middlewareOf(catalogue: Handle<'catalogue'>, found: string, options: SkillsOptions): SkillsMiddleware {
  const { skills, warnings } = JSON.parse(found) as { skills: Skill[]; warnings: SkillWarning[] }
  for (const warning of warnings) (options.onWarning ?? emitWarning)(warning)
  if (skills.length === 0) return { name: 'skills', skills, tools: [] }
  const block = new PromptBlock({
    tag: 'skills',
    guidance: [
      'These skills hold instructions for particular tasks.',
      'When a task fits a description, call use_skill with that name first, and follow what it returns.',
      'A skill needs loading only once.',
    ],
    entries: skills,
  })
  return {
    name: 'skills',
    skills,
    tools: [useSkill(catalogue, skills)],
    embeddings: false,
    beforeRequest: (context) => block.addTo(context),
  }
}

function useSkill(catalogue: Handle<'catalogue'>, skills: Skill[]): Tool {
  const skillName = { type: 'string', enum: skills.map(({ name }) => name), description: 'The name of the skill.' }
  const file = { type: 'string', description: "A bundled file, relative to the skill's folder. Omit it at first." }
  return {
    name: SKILL_TOOL,
    readOnly: true,
    description: "Loads a skill's instructions, or one of the files that are bundled with it.",
    parameters: argumentsOf({ skillName, file, ...PAGE_PROPERTIES }, ['skillName']),
    execute: (args, call) =>
      perform(
        () => native.useSkill(catalogue, args.skillName as string, (args.file ?? '') as string, pageOf(args, call)),
        call,
      ).then(decodeContent),
  }
}
