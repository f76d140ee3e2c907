// The plans, the policies and the agent. Each process makes the same ones, and the store makes them one.

import * as hookline from 'hookline'
import { OpenAIProvider } from 'hookline/openai'
import { standIn } from './stand-in.mjs'

const PLANS = {
  free: { dollarsAMonth: 0.05, callsAMinute: 3 },
  team: { dollarsAMonth: 20, callsAMinute: 60 },
  enterprise: { dollarsAMonth: 2000, callsAMinute: 1000 },
}

export const TENANTS = new Map([
  ['corner-shop', 'free'],
  ['acme', 'team'],
  ['globex', 'enterprise'],
])

const planOf = (tenant) => PLANS[TENANTS.get(tenant)]

const { REDIS_URL, DATABASE, OPENAI_API_KEY, REDACTION_SECRET } = process.env
export const store = REDIS_URL ? hookline.redisStore(REDIS_URL) : hookline.sqliteStore(DATABASE)

export const spend = hookline.createSpendMiddleware({ store })

export const budget = hookline.createBudgetMiddleware({
  maxCost: ({ principal }) => planOf(principal).dollarsAMonth,
  period: 'month',
  per: 'principal',
  onThreshold: ({ key, threshold }) => console.log(`${key} has used ${threshold * 100}% of its plan`),
  store,
})

export const quota = hookline.createRateLimitMiddleware({
  maxRequestsPerMinute: ({ principal }) => planOf(principal).callsAMinute,
  per: 'principal',
  store,
})

export const approval = hookline.toolApproval({
  approved: [],
  approver: 'staff',
  onDecision: ({ by, status, principal, toolCall }) => console.log(`${by} ${status} ${toolCall.name} for ${principal}`),
  store,
})

const refund = hookline.defineTool({
  name: 'refund',
  description: 'Refunds an order',
  parameters: { type: 'object', properties: { order: { type: 'string' } }, required: ['order'] },
  execute({ order }, { principal }) {
    console.log(`Refunded ${JSON.stringify(order)} for ${principal}`)
    return `Order ${order} is refunded.`
  },
})

export const agent = new hookline.Agent({
  provider: OPENAI_API_KEY ? new OpenAIProvider({ model: 'gpt-5-mini' }) : standIn,
  systemPrompt: 'You are a support agent. Be brief.',
  maxTokens: 2000,
  tools: [refund],
  middleware: [
    // With one secret, all processes make the same placeholders, and so find each other's cached replies.
    hookline.createRedactionMiddleware({ secret: REDACTION_SECRET }),
    hookline.createCacheMiddleware({ store }),
    hookline.createRetryMiddleware(),
    spend,
    budget,
    quota,
    approval,
  ],
})
