import { aToolName, native } from '../../internal.js'

const MAX_LENGTH = 64
const DIGEST_LENGTH = 8

/**
 * Gives each of `names` one that models accept. A valid name stays. In any other, what is not allowed becomes `_`,
 * and a digest of the original ends one that would be too long or the same as another.
 */
export function toolNames(names: readonly string[]): string[] {
  const mended = names.map((name) => name.replace(/[^\w-]/gu, '_').replace(/^(?![A-Za-z_])/, '_'))
  const uses = new Map<string, number>()
  for (const name of mended) uses.set(name, (uses.get(name) ?? 0) + 1)
  return mended.map((name, at) => {
    const original = names[at] as string
    if (name.length <= MAX_LENGTH && (uses.get(name) === 1 || aToolName.test(original))) return name
    return `${name.slice(0, MAX_LENGTH - DIGEST_LENGTH - 1)}_${native.digestText(original).slice(0, DIGEST_LENGTH)}`
  })
}
