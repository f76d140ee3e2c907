/** OpenAI's embeddings: what it refuses, bills and answers. A vector depends on the input, the model and its length. */

import { createHash } from 'node:crypto'
import { tokensOfText } from './prompts.mjs'

const MAX_INPUTS = 2048
const MAX_INPUT_TOKENS = 8192
const MAX_REQUEST_TOKENS = 300_000
const FIELDS = ['model', 'input', 'dimensions', 'encoding_format', 'user']

const lengthOf = (model) => (model === 'text-embedding-3-large' ? 3072 : 1536)
const inputsOf = ({ input }) => (Array.isArray(input) && typeof input[0] !== 'number' ? input : [input])
const tokensOf = (input) => (typeof input === 'string' ? tokensOfText(input) : input.length)
const tokensIn = (body) => inputsOf(body).reduce((sum, input) => sum + tokensOf(input), 0)
const isText = (input) => typeof input === 'string' && input !== ''
const isTokens = (input) => Array.isArray(input) && input.length > 0 && input.every(Number.isInteger)

/** @returns {import('../model-server.mjs').ScriptedError | undefined} */
export function refusalOf(body) {
  const { model, dimensions, encoding_format: format = 'float' } = body
  const inputs = inputsOf(body)
  const unknown = Object.keys(body).find((field) => !FIELDS.includes(field))
  if (!model) return { message: 'you must provide a model parameter' }
  if (unknown) return { message: `Unrecognized request argument supplied: ${unknown}` }
  if (inputs.length === 0 || inputs.length > MAX_INPUTS || !(inputs.every(isText) || inputs.every(isTokens))) {
    return { message: "'$.input' is invalid. Please check the API reference." }
  }
  if (format !== 'float' && format !== 'base64') return { message: `Invalid value for 'encoding_format' = ${format}.` }
  if (dimensions !== undefined && model === 'text-embedding-ada-002') {
    return { message: 'This model does not support specifying dimensions.' }
  }
  if (dimensions !== undefined && !(Number.isInteger(dimensions) && dimensions >= 1 && dimensions <= lengthOf(model))) {
    return { message: `Invalid value for 'dimensions' = ${dimensions}. Must be from 1 to ${lengthOf(model)}.` }
  }
  const longest = Math.max(...inputs.map(tokensOf))
  if (longest > MAX_INPUT_TOKENS) {
    return {
      message: `This model's maximum context length is ${MAX_INPUT_TOKENS} tokens, however you requested ${longest} tokens.`,
    }
  }
  if (tokensIn(body) <= MAX_REQUEST_TOKENS) return undefined
  const message = `Requested ${tokensIn(body)} tokens, max ${MAX_REQUEST_TOKENS} tokens per request`
  return { message, type: 'max_tokens_per_request', code: 'max_tokens_per_request' }
}

export const meter = (body) => ({ promptTokens: tokensIn(body), completionTokens: 0 })

function floatsFor(input, { model, dimensions = lengthOf(model) }) {
  const hash = createHash('shake128', { outputLength: dimensions * 2 }).update(JSON.stringify([model, input]))
  const bytes = hash.digest()
  const floats = new Float32Array(dimensions)
  for (let at = 0; at < dimensions; at++) floats[at] = bytes.readInt16LE(at * 2) / 750_001
  return floats
}

export const vectorFor = (input, request) => Array.from(floatsFor(input, request))

/** As floats, the numbers are rounded to a few digits, so they are not exactly those of the base64 form. */
export function body({ usage, model }, request) {
  const encode = (floats) =>
    request.encoding_format === 'base64'
      ? Buffer.from(floats.buffer).toString('base64')
      : Array.from(floats, (number) => Math.round(number * 1e10) / 1e10)
  return {
    object: 'list',
    data: inputsOf(request).map((input, index) => ({
      object: 'embedding',
      index,
      embedding: encode(floatsFor(input, request)),
    })),
    model: model ?? request.model,
    usage: { prompt_tokens: usage.promptTokens, total_tokens: usage.promptTokens },
  }
}
