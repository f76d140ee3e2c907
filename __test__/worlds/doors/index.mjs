/**
 * Every door, with its share of the worlds, which is smaller the more a call through it costs. `lacks` names the kinds
 * of middleware that it is documented not to run. A foreign door runs another's code.
 *
 * @type {Record<string, { weight: number, lacks?: string[], isForeign?: boolean }>}
 */
export const DOORS = {
  agent: { weight: 400 },
  bridge: { weight: 130 },
  wrap: { weight: 300 },
  manual: { weight: 142, lacks: ['fallback', 'pool', 'timeout'] },
  openai: { weight: 10, isForeign: true },
  anthropic: { weight: 7, isForeign: true },
  'ai-sdk': { weight: 5, isForeign: true },
  'openai-agents': { weight: 2, isForeign: true },
  genkit: { weight: 2, isForeign: true },
  langchain: { weight: 2, isForeign: true },
}
