/** The rules that Chat Completions and Responses share. */

import { IMAGE_TYPES, schemasIn } from './values.mjs'

/** Any other name stands for a compatible server, which ignores fields that it does not know. */
export const isOpenAI = (model) => /^(gpt-(?!oss)|o\d)/.test(model)

export function* functionName(name, at) {
  if (!/^[\w-]{1,64}$/.test(name ?? ''))
    yield `Invalid '${at}': expected 1 to 64 characters that match '^[a-zA-Z0-9_-]+$'.`
}

export function* schema(root, strict, of) {
  if (root == null) return
  const invalid = `Invalid schema for ${of}:`
  if (root.type !== 'object' && Object.keys(root).length > 0) yield `${invalid} schema must be of 'type: "object"'.`
  if (['oneOf', 'anyOf', 'allOf', 'enum', 'not'].some((keyword) => keyword in root)) {
    yield `${invalid} schema must not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level.`
  }
  for (const { type, items, properties = {}, required = [], additionalProperties } of schemasIn(root)) {
    if (type === 'array' && items === undefined) yield `${invalid} array schema missing items.`
    if (!strict || type !== 'object') continue
    if (additionalProperties !== false)
      yield `${invalid} 'additionalProperties' is required to be supplied and to be false.`
    if (Object.keys(properties).some((key) => !required.includes(key)))
      yield `${invalid} 'required' must include every key in properties.`
  }
}

export function* imageUrl(url, at) {
  const type = /^data:([^;,]*);base64,./.exec(url)?.[1]
  if (!IMAGE_TYPES.includes(type) && !/^https?:/.test(url))
    yield `Invalid '${at}': unsupported image. Use png, jpeg, gif or webp.`
}

export function* outputFormat({ type, name, schema: root, strict }, raw) {
  if (type === 'json_object' && !/json/i.test(raw.replaceAll('"json_object"', ''))) {
    yield "'messages' must contain the word 'json' in some form, to use 'response_format' of type 'json_object'."
  }
  if (type !== 'json_schema') return
  yield* functionName(name, 'response_format.name')
  if (strict) yield* schema(root, strict, `response_format '${name}'`)
}
