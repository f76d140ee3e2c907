/** Keeps a request from providers that would answer it without a setting that restricts it. */

import type { ProviderCall } from './provider-call.js'

const WARNED = new WeakSet<object>()

/** Whether one of `others` would. `isPooled` says that they are a pool's members. */
export function wouldDropSetting(
  { setting, plan }: ProviderCall,
  others: readonly object[],
  isPooled = false,
): boolean {
  const dropped = others.map((other) => setting.droppedBy?.(other, isPooled)).find(Boolean)
  if (dropped === undefined) return false
  if (!WARNED.has(plan)) {
    WARNED.add(plan)
    const message = `A request with \`${dropped}\` goes to "${setting.provider.name}" only, because another provider would answer it without that setting`
    process.emitWarning(message, { type: 'HooklineWarning', code: 'HOOKLINE_REQUEST_BOUND' })
  }
  return true
}
