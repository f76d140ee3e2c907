/** Keeps a request from providers that would answer it without a setting that restricts it. */

import { demandIn } from './demands.js'
import type { ProviderCall } from './provider-call.js'

const WARNED = new WeakSet<object>()

/** Of the `providerOptions` that stand under the name of the call's own vendor. A framework's model gets them all. */
function droppedOption(
  { request, setting }: ProviderCall,
  other: { name?: unknown; complete?: unknown },
): string | undefined {
  if (request.providerOptions === undefined || typeof other.complete !== 'function') return undefined
  const reads = ({ name }: { name?: unknown }, vendor: string): boolean =>
    String(name).toLowerCase().includes(vendor.toLowerCase())
  const lost = Object.entries(request.providerOptions).filter(
    ([vendor]) => reads(setting.provider, vendor) && !reads(other, vendor),
  )
  return demandIn(lost.map(([, options]) => options))
}

/** Whether one of `others` would. `isPooled` says that they are a pool's members. */
export function wouldDropSetting(call: ProviderCall, others: readonly object[], isPooled = false): boolean {
  const { setting, plan } = call
  const dropped = others
    .map((other) => setting.droppedBy?.(other, isPooled) ?? droppedOption(call, other))
    .find(Boolean)
  if (dropped === undefined) return false
  if (!WARNED.has(plan)) {
    WARNED.add(plan)
    const message = `A request with \`${dropped}\` goes to "${setting.provider.name}" only, because another provider would answer it without that setting`
    process.emitWarning(message, { type: 'HooklineWarning', code: 'HOOKLINE_REQUEST_BOUND' })
  }
  return true
}
