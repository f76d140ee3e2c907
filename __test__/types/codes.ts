/** Reads the error codes from their declaration. */

import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { ROOT } from '../support/project.mjs'

export const CODES = readFileSync(join(ROOT, 'js/error-codes.ts'), 'utf8').match(/(?<=\| ')\w+/g) as string[]
