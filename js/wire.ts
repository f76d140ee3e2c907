/** Carries the numbers and texts of effects and their answers. The generated protocol.ts says which, in what order. */

export type Later<T> = T | Promise<T>

/** What the generated code needs of a running task. */
export interface Performer {
  errorAt(id: number): unknown
  errorId(error: unknown): number
  /** The functions of the built-in at that place in the list. */
  effectsAt(position: number): unknown
}

export interface Effect {
  /** Reads the effect's arguments, and performs it. */
  perform(task: Performer, wire: Wire): unknown
  /** Writes its answer. */
  answer(task: Performer, wire: Wire, value: never): void
}

/** There is one, so a packet must be read, or sent, before any other task can take a step. */
export class Wire {
  /** Shared with the engine: a packet's numbers, and then the lengths of its texts. */
  readonly numbers: Float64Array
  /** The texts that have been put, joined. */
  texts = ''
  textCount = 0
  readonly text: () => string
  private readonly capacity: number
  private at = 0

  constructor(capacity: number, takeText: () => string) {
    this.numbers = new Float64Array(new ArrayBuffer(capacity * 2 * Float64Array.BYTES_PER_ELEMENT))
    this.capacity = capacity
    this.text = takeText
  }

  rewind(): this {
    this.at = this.textCount = 0
    this.texts = ''
    return this
  }

  number(): number {
    return this.numbers[this.at++] as number
  }

  putNumber(number: number): void {
    this.numbers[this.at++] = number
  }

  putText(text: string): void {
    this.numbers[this.capacity + this.textCount++] = text.length
    this.texts += text
  }

  putJson(value: unknown): void {
    this.putText(JSON.stringify(value) ?? 'null')
  }
}
