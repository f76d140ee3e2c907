/** Keeps the chunks of one stream, in order, until the engine releases their text. */

import type { Streamed } from '../protocol.js'
import type { StreamChunk } from '../types.js'
import type { Later } from '../wire.js'
import { hasContent } from './assembly.js'

const withText = (chunk: StreamChunk, content: string): StreamChunk => ({
  ...chunk,
  delta: { ...chunk.delta, content },
})

/** What ends a chunk stays with the rest of its text. */
function headOf({ finishReason, usage, ...chunk }: StreamChunk, content: string): StreamChunk {
  return { ...chunk, delta: { content } }
}

export class Valve {
  /** The text that has come, and what has been released for it. */
  given = ''
  passed = ''
  private readonly holdsText: boolean
  private readonly onReady: () => void
  private readonly held: StreamChunk[] = []
  private readonly ready: StreamChunk[] = []
  /** The latest chunk with text. */
  private latest: StreamChunk | undefined
  private hasOpened = false
  /** The text that the engine has not seen, and who waits for how much of it. */
  private unseen = ''
  private reader: { atLeast: number; resolve(streamed: Streamed): void } | undefined
  private hasEnded = false

  /** Unless it `holdsText`, each chunk is ready as it comes. */
  constructor(holdsText: boolean, onReady: () => void) {
    this.holdsText = holdsText
    this.onReady = onReady
  }

  add(chunk: StreamChunk): void {
    const { content, parts } = chunk.delta
    this.held.push(chunk)
    // Reasoning need not wait for the text after it, as other parts do: they may quote that text.
    const isThought = !content && this.given === '' && parts?.every(({ type }) => type === 'reasoning')
    if (!this.holdsText || isThought) {
      this.open(this.held.length)
      this.onReady()
    } else if (content) {
      this.latest = chunk
      this.given += content
      this.unseen += content
      this.serve()
    }
  }

  end(): void {
    this.hasEnded = true
    this.serve()
  }

  take(atLeast: number): Later<Streamed> {
    if (this.hasEnded || this.unseen.length >= atLeast) return this.takeUnseen()
    return new Promise((resolve) => {
      this.reader = { atLeast, resolve }
    })
  }

  release(kept: number, dropped: number, replacement: string, keptAfter: number): void {
    this.move(kept, true)
    if (replacement !== '') {
      // The chunks that lead up to the replaced text go ahead of its replacement.
      const next = dropped > 0 ? this.held.findIndex(({ delta }) => delta.content) : 0
      this.open(next)
      this.ready.push(headOf((dropped > 0 ? this.held[0] : this.latest) as StreamChunk, replacement))
    }
    this.passed += replacement
    this.move(dropped, false)
    this.move(keptAfter, true)
    this.onReady()
  }

  /**
   * The chunks that may go out. Until it `isOver`, none goes ahead of content, so that the call can still be retried,
   * and no tool call goes, so that nothing acts on a reply that is then blocked.
   */
  drain(isOver: boolean): StreamChunk[] {
    const { ready } = this
    if (isOver) return [...ready.splice(0), ...this.held.splice(0)]
    const call = this.holdsText ? ready.findIndex(({ delta }) => delta.toolCalls?.length) : -1
    const count = call < 0 ? ready.length : call
    this.hasOpened ||= ready.slice(0, count).some(hasContent)
    return this.hasOpened ? ready.splice(0, count) : []
  }

  private open(count: number): void {
    for (const chunk of this.held.splice(0, count)) this.ready.push(chunk)
  }

  /** Makes the chunks ready that have the next `length` characters, with that text or without it. */
  private move(length: number, keepsText: boolean): void {
    const { held, ready } = this
    let count = 0
    for (let left = length; left > 0; count++) {
      const chunk = held[count] as StreamChunk
      const text = chunk.delta.content ?? ''
      if (keepsText) this.passed += text.slice(0, left)
      if (text.length > left) {
        if (keepsText) ready.push(headOf(chunk, text.slice(0, left)))
        held[count] = withText(chunk, text.slice(left))
        break
      }
      ready.push(keepsText || text === '' ? chunk : withText(chunk, ''))
      left -= text.length
    }
    held.splice(0, count)
  }

  private serve(): void {
    const { reader } = this
    if (reader === undefined || !(this.hasEnded || this.unseen.length >= reader.atLeast)) return
    this.reader = undefined
    reader.resolve(this.takeUnseen())
  }

  private takeUnseen(): Streamed {
    const text = this.unseen
    this.unseen = ''
    return { text, isLast: this.hasEnded }
  }
}
