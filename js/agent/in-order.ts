/** Starts the calls of a turn so that a pause does not change their order. */

export interface Ending<T> {
  value: T
  /** It has not run yet: it waits for a person, or behind a call that does. */
  waits: boolean
}

/**
 * Starts `items` in order, at most `concurrency` at a time, and those that share a sequence one after the other. One
 * that waits keeps its slot. `start` is told `isBehind` if the item could only run after one that waits.
 */
export function inOrder<Item, T>(
  items: readonly Item[],
  concurrency: number,
  sequences: readonly (string | undefined)[] | undefined,
  start: (item: Item, isBehind: boolean) => Promise<Ending<T>>,
): Promise<T>[] {
  const queue: ((isBehind: boolean) => void)[] = []
  const latest = new Map<string | undefined, Promise<Ending<T>>>()
  let [admitted, keptSlots] = [0, 0]
  const run = async (item: Item, at: number, ahead: Promise<Ending<T>> | undefined): Promise<Ending<T>> => {
    const lacksSlot = at >= concurrency && (await new Promise<boolean>((resolve) => queue.push(resolve)))
    const isAheadWaiting = ahead !== undefined && (await ahead).waits
    const ending = await start(item, lacksSlot || isAheadWaiting)
    if (ending.waits && !lacksSlot) keptSlots++
    // With every slot kept, the rest are let through one by one, to be held.
    if (!ending.waits || keptSlots === concurrency) queue[admitted++]?.(keptSlots === concurrency)
    return ending
  }
  return items.map((item, at) => {
    const sequence = sequences?.[at]
    const ending = run(item, at, latest.get(sequence))
    if (sequence !== undefined) latest.set(sequence, ending)
    return ending.then(({ value }) => value)
  })
}
