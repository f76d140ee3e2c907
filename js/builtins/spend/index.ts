export type { Tags } from './keys.js'
export type { SpendQuery, SpendRow, SpendTotals } from './report.js'
export { createSpendMiddleware, type SpendMiddleware, type SpendOptions } from './spend.js'
