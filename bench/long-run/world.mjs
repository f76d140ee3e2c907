// The tools of a long run, and what its model does at each step.

const VERBS = ['list', 'export', 'verify', 'archive', 'reconcile', 'summarise', 'compare', 'restore', 'flag', 'merge']
const NOUNS =
  'invoices orders refunds tickets contracts shipments payslips leases patents quotes budgets visas claims grants permits'

export const TOOLS = NOUNS.split(' ').flatMap((noun) =>
  VERBS.map((verb) => ({ name: `${verb}_${noun}`, description: `Use it to ${verb} the company's ${noun}.` })),
)

export const SECRET = 'The vault code is 4711.'
export const HUGE_STEP = 3
const STEPS_PER_TOOL = 20

const rows = (step, count) =>
  Array.from({ length: count }, (_, at) => `Record ${step}-${at} was checked and is in order.\n`.padStart(50)).join('')

/** 5 MB once, and otherwise from 0.5 to 4.5 kB. */
export const resultOf = (step) =>
  step === HUGE_STEP ? `${rows(step, 50_000)}${SECRET}\n${rows(step, 50_000)}` : rows(step, 10 + ((step * 37) % 81))

/** It searches for a tool and uses it for a while. After the huge result, it recalls the middle of that. */
export function callAt(step) {
  const { name } = TOOLS[(Math.floor(step / STEPS_PER_TOOL) * 37) % TOOLS.length]
  const id = `call_${step}`
  if (step % STEPS_PER_TOOL === 0) return { id, name: 'search_tools', arguments: { query: name.replace('_', ' ') } }
  return step === HUGE_STEP + 1
    ? { id, name: 'recall', arguments: { query: 'vault' } }
    : { id, name, arguments: { step } }
}
