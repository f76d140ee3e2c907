import { generateText } from 'ai'
import {
  Agent,
  createBudgetMiddleware,
  createMiddleware,
  createRateLimitMiddleware,
  createSpendMiddleware,
  defineTool,
  HooklineError,
  type Metadata,
  ToolBridge,
} from 'hookline'
import { Adapter } from 'hookline/adapter'
import { toAiSdkModel } from 'hookline/ai-sdk'
import { toOpenAIClient, wrapOpenAI } from 'hookline/openai'
import { createTracingMiddleware } from 'hookline/otel'
import { scriptedProvider } from 'hookline/testing'

type Plan = 'free' | 'pro'

declare module 'hookline' {
  interface Metadata {
    plan: Plan
    team?: string
  }
  interface CustomErrorCodes {
    OUT_OF_STOCK: true
  }
}

const LIMITS = { free: 10, pro: 1000 }

const tool = defineTool({
  name: 'quota',
  description: 'The quota',
  parameters: {},
  execute: (_, { metadata }) => LIMITS[metadata.plan],
})

const middleware = [
  createMiddleware({
    name: 'typed',
    beforeRequest({ metadata }) {
      metadata.other = 'keys that are not declared stay free'
      // @ts-expect-error there is no such plan
      metadata.plan = 'gold'
    },
    wrapAttempt: ({ metadata }, next) => (LIMITS[metadata.plan] ? next() : undefined),
    onSettled: ({ metadata }) => LIMITS[metadata.plan],
    handle: (_name, _args, _role, _next, { metadata }) => LIMITS[metadata.plan],
  }),
  createRateLimitMiddleware({
    per: ({ metadata }) => metadata.team,
    maxRequestsPerMinute: ({ metadata }) => LIMITS[metadata.plan],
  }),
  createBudgetMiddleware({ maxTokens: ({ metadata }) => LIMITS[metadata.plan] }),
  createSpendMiddleware({ tags: ({ metadata }) => ({ plan: metadata.plan }) }),
  createTracingMiddleware({ attributes: ({ metadata }) => ({ team: metadata.team }) }),
]

export async function main(error: unknown) {
  const provider = scriptedProvider([(_, { metadata }) => metadata?.plan ?? 'none'])
  const agent = new Agent({ provider, tools: [tool], middleware })
  await agent.run('Hello', { metadata: { plan: 'pro' } })
  // @ts-expect-error there is no such plan
  await agent.run('Hello', { metadata: { plan: 'gold' } })
  // @ts-expect-error the plan is missing
  await new ToolBridge().call('quota', {}, { metadata: { team: 'sales' } })
  // @ts-expect-error a team is a string
  wrapOpenAI(toOpenAIClient(provider), middleware).withCaller({ metadata: { plan: 'pro', team: 1 } })
  const hookline = { metadata: { plan: 'pro' } satisfies Metadata }
  await generateText({ model: toAiSdkModel(provider), prompt: 'Hello', providerOptions: { hookline } })
  new Adapter('mine', middleware).callOptions({}).metadata?.plan satisfies Plan | undefined
  // A message's metadata is another thing.
  await provider.complete({ messages: [{ role: 'user', content: 'Hello', metadata: { plan: 1 } }] })

  if (error instanceof HooklineError && error.code === 'OUT_OF_STOCK') throw new HooklineError(error.code, 'None left')
}
