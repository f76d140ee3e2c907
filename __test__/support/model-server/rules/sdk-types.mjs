/** Reads which fields a vendor knows from its SDK's declarations, so that the rules follow the installed SDK. */

import { readFileSync } from 'node:fs'

/** @typedef {{ known: Set<string>, required: string[], type: string | undefined }} Shape */

/** @param {string} path of a declaration file, from node_modules */
export function declarations(path) {
  const text = readFileSync(new URL(`../../../../node_modules/${path}`, import.meta.url), 'utf8')
  const find = (pattern) => {
    const found = pattern.exec(text)
    if (!found) throw new Error(`${path} has nothing like ${pattern}`)
    return found
  }

  /** @type {(name: string, ...more: string[]) => Shape} `more` are fields that the API takes and the SDK leaves out. */
  function shape(name, ...more) {
    const [, indent, body] = find(new RegExp(`^( *)(?:export )?interface ${name} \\{$([^]*?)^\\1\\}`, 'm'))
    const fields = [...body.matchAll(new RegExp(`^${indent} {4}(\\w+)(\\??): (?:'(\\w+)';)?`, 'gm'))]
    return {
      known: new Set([...fields.map(([, field]) => field), ...more]),
      required: fields.filter(([, , optional]) => !optional).map(([, field]) => field),
      type: fields.find(([, field]) => field === 'type')?.[3],
    }
  }

  /** @type {(name: string) => Map<string, Shape>} The members of a union, by their `type`. */
  function union(name) {
    const members = find(new RegExp(`^export type ${name} = (.*);`, 'm'))[1].split(' | ')
    return new Map(members.map((member) => shape(member)).map((each) => [each.type, each]))
  }

  return { shape, union }
}

/** @type {(value: object, shape: Shape) => string[]} */
export const unknownFields = (value, { known }) => Object.keys(value).filter((field) => !known.has(field))
