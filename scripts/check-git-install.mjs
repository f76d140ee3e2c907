// Installs the last commit from a git URL into an empty project, which builds the engine, and runs the demo there.
//
//   npm run check:git-install [-- further node programs to run the demo with]

import { pathToFileURL } from 'node:url'
import { addDemo, checkDemo, DEMO_ENTRIES } from '../__test__/support/demo.mjs'
import { emptyProject, ROOT, removeProject, run } from '../__test__/support/project.mjs'

const project = emptyProject()
try {
  const commit = (await run(ROOT, 'git', ['rev-parse', 'HEAD'])).stdout.trim()
  const url = `git+${pathToFileURL(ROOT).href.replace(/\/$/, '')}#${commit}`
  await run(project, 'npm', ['install', url], { npm_config_allow_git: 'root' }, 60 * 60_000)
  addDemo(project)
  for (const program of [process.execPath, ...process.argv.slice(2)]) {
    for (const entry of DEMO_ENTRIES) {
      await checkDemo(project, [program, entry])
      console.log(`ok ${program} ${entry}`)
    }
  }
} finally {
  removeProject(project)
}
