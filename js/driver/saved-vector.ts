/** A vector as a store keeps it: a letter for its form, and then its exact value. */

import type { Vector } from './embedding-request.js'

const [TEXT, SINGLE, DOUBLE] = ['t', 'f', 'd']

export function saveVector(vector: Vector): string {
  if (typeof vector === 'string') return TEXT + vector
  const isSingle = vector.every((number) => Math.fround(number) === number)
  const { buffer } = isSingle ? new Float32Array(vector) : new Float64Array(vector)
  return (isSingle ? SINGLE : DOUBLE) + Buffer.from(buffer).toString('base64')
}

/** Nothing, for a text that `saveVector` did not write. */
export function loadVector(saved: string): Vector | undefined {
  const form = saved[0]
  if (form === TEXT) return saved.slice(1)
  if (form !== SINGLE && form !== DOUBLE) return undefined
  return numbersIn(saved.slice(1), form === SINGLE ? Float32Array : Float64Array)
}

/** The floats in base64 text. Nothing, unless it holds a whole number of them. */
export function numbersIn(
  base64: string,
  Floats: Float32ArrayConstructor | Float64ArrayConstructor = Float32Array,
): number[] | undefined {
  // Node aligns its buffers to eight bytes.
  const { buffer, byteOffset, length } = Buffer.from(base64, 'base64')
  if (length === 0 || length % Floats.BYTES_PER_ELEMENT !== 0) return undefined
  const floats = new Floats(buffer, byteOffset, length / Floats.BYTES_PER_ELEMENT)
  // `Array.from` is ten times slower.
  const numbers = new Array<number>(floats.length)
  for (let at = 0; at < floats.length; at++) numbers[at] = floats[at] as number
  return numbers
}
