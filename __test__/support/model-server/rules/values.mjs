/** What the rules of all vendors share. A rule is a generator of the reasons to refuse a request. */

export const IMAGE_TYPES = ['image/jpeg', 'image/png', 'image/gif', 'image/webp']

const IMAGE_STARTS = { 'image/png': 'iVBORw0KGg', 'image/jpeg': '/9j/', 'image/gif': 'R0lGOD' }

/** @type {(base64: string) => string | undefined} The type that an image's first bytes show. */
export const imageTypeOf = (base64) => Object.keys(IMAGE_STARTS).find((type) => base64.startsWith(IMAGE_STARTS[type]))

/** @type {(value: unknown) => boolean} */
export const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value)

/** @type {(values: unknown[]) => unknown[]} */
export function repeated(values) {
  const seen = new Set()
  return values.filter((value) => seen.has(value) || !seen.add(value))
}

/** A JSON Schema and each schema in it. */
export function* schemasIn(schema) {
  if (!isObject(schema)) return
  yield schema
  const named = [schema.properties, schema.$defs, schema.definitions].flatMap((each) => Object.values(each ?? {}))
  for (const inner of [named, schema.items, schema.anyOf, schema.oneOf, schema.allOf].flat()) yield* schemasIn(inner)
}
