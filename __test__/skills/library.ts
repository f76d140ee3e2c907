import { type SkillWarning, skills } from 'hookline'
import { type Files, tempFolder } from '../filesystem/workspace.js'

export const skillFile = (name: string, description = `About ${name}.`, body = `Do ${name}.\n`): string =>
  `---\nname: ${name}\ndescription: ${description}\n---\n${body}`

export function load(...skillPaths: string[]) {
  const warnings: SkillWarning[] = []
  const middleware = skills({ skillPaths, onWarning: (warning) => warnings.push(warning) })
  return { middleware, warnings, names: middleware.skills.map(({ name }) => name) }
}

export function library(files: Files) {
  const folder = tempFolder(files)
  return { folder, ...load(folder) }
}
