/**
 * Watches abort signals with one listener each, however many calls share a signal: Node searches a signal's
 * listeners whenever one is added, and warns at eleven.
 */

export interface Abortable {
  abort(reason: unknown): void
}

const WATCHERS = new WeakMap<AbortSignal, { targets: Set<Abortable>; listener: () => void }>()

export function watch(signal: AbortSignal, target: Abortable): void {
  if (signal.aborted) {
    target.abort(signal.reason)
    return
  }
  let watcher = WATCHERS.get(signal)
  if (watcher === undefined) {
    const targets = new Set<Abortable>()
    const listener = (): void => {
      for (const each of targets) each.abort(signal.reason)
    }
    watcher = { targets, listener }
    WATCHERS.set(signal, watcher)
    signal.addEventListener('abort', listener)
  }
  watcher.targets.add(target)
}

export function unwatch(signal: AbortSignal, target: Abortable): void {
  const watcher = WATCHERS.get(signal)
  if (watcher?.targets.delete(target) && watcher.targets.size === 0) {
    signal.removeEventListener('abort', watcher.listener)
    WATCHERS.delete(signal)
  }
}
