/** Spells a JavaScript regular expression for Rust's `regex`, in which some of the same syntax means something else. */

/** In JavaScript these are ASCII, and in Rust they would cover all of Unicode. */
const CLASSES: Record<string, string> = { d: '[0-9]', D: '[^0-9]', w: '[0-9A-Za-z_]', W: '[^0-9A-Za-z_]' }

/** An escape, a whole class, a counted repetition, or a brace that is only a brace. */
const OUTER = /\\[pPu]\{[^}]*\}|\\.|\[(?:\\.|[^\]\\])*\]|\{\d+(?:,\d*)?\}|[{}]/gs
/** Within a class: an escape, or what Rust reads as a nested class or a set operation. */
const INNER = /\\.|[[&~]/gs

function escaped(token: string): string {
  const letter = token.slice(1)
  // In Rust, \< and \> are word boundaries.
  return CLASSES[letter] ?? (letter === '<' || letter === '>' ? letter : token)
}

function translate(token: string): string {
  if (token === '\\b' || token === '\\B') return `(?-u:${token})`
  if (token === '[^]') return '(?s:.)'
  if (token === '{' || token === '}') return `\\${token}`
  if (!token.startsWith('[')) return escaped(token)
  return `[${token.slice(1, -1).replace(INNER, (each) => (each.length === 1 ? `\\${each}` : escaped(each)))}]`
}

/** A string is taken as the source of a regular expression. */
export function toLinearPattern(pattern: RegExp | string): string {
  const [source, flags] = typeof pattern === 'string' ? [pattern, ''] : [pattern.source, pattern.flags]
  // R makes a carriage return end a line, as it does in JavaScript.
  return `(?R${flags.replace(/[^ims]/g, '')})${source.replace(OUTER, translate)}`
}
