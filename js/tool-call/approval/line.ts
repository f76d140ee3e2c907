/** Keeps the resumed calls of a turn in their order, which round trips to a store or a disk would shuffle. */

import type { ToolSite } from '../site.js'

export interface PlaceInLine {
  /** Ends when all who joined earlier have left. */
  ahead: Promise<unknown> | undefined
  leave(): void
}

const LINES = new WeakMap<object, Line>()

export class Line {
  private last: Promise<unknown> | undefined
  private readonly checks = new Set<Promise<unknown>>()

  static of(site: ToolSite): Line {
    const turn = site.turn ?? site.scope ?? site
    const line = LINES.get(turn) ?? new Line()
    LINES.set(turn, line)
    return line
  }

  join(): PlaceInLine {
    const place: PlaceInLine = { ahead: this.last, leave() {} }
    const left = new Promise<void>((resolve) => {
      place.leave = resolve
    })
    this.last = Promise.all([place.ahead, left]).then(() => {})
    return place
  }

  /** Gives what `check` gives, once the turn's other checks have ended too: no tool may change what they look at. */
  async together<T>(check: Promise<T>): Promise<T> {
    this.checks.add(check)
    const checked = await check.finally(() => this.checks.delete(check))
    await Promise.allSettled(this.checks)
    return checked
  }
}
