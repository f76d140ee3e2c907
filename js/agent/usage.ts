import type { Usage } from '../types.js'
import { DETAILS } from '../usage.js'

/** A detail is there only if either side has it, and the sum is an estimate if either side is. */
export function sumUsage(sum: Usage | undefined, more: Usage | undefined): Usage {
  const { promptTokens = 0, completionTokens = 0, totalTokens = promptTokens + completionTokens } = more ?? {}
  const total: Usage = {
    promptTokens: promptTokens + (sum?.promptTokens ?? 0),
    completionTokens: completionTokens + (sum?.completionTokens ?? 0),
    totalTokens: totalTokens + (sum?.totalTokens ?? 0),
  }
  for (const name of DETAILS) {
    const count = (sum?.[name] ?? 0) + (more?.[name] ?? 0)
    if (count > 0) total[name] = count
  }
  if (sum?.estimated || more?.estimated) total.estimated = true
  return total
}
