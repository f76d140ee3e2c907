// A terminal coding agent. It reads a project, follows its skills, has a sub-agent review, and asks before it writes.
//
//   OPENAI_API_KEY=… node examples/coding-agent.mjs [project folder]
//
// OPENAI_BASE_URL and OPENAI_MODEL say which model. Skills are read from the project's `skills` folder.
// With STATE_FILE, a request that a kill has cut off goes on when the program starts again.

import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { createInterface } from 'node:readline'
import {
  Agent,
  agents,
  createContextMiddleware,
  createRetryMiddleware,
  createSpendMiddleware,
  filesystem,
  loopGuard,
  memoryStore,
  skills,
  sqliteStore,
  toolApproval,
} from 'hookline'
import { OpenAIProvider } from 'hookline/openai'

const rootDirectory = resolve(process.argv[2] ?? '.')
const provider = new OpenAIProvider({ model: process.env.OPENAI_MODEL ?? 'gpt-5-mini' })
const store = process.env.STATE_FILE ? sqliteStore(process.env.STATE_FILE) : memoryStore()
const spend = createSpendMiddleware({ store })
const lasting = [createRetryMiddleware(), createContextMiddleware({ summarize: provider, store }), loopGuard()]

const reviewer = new Agent({
  provider,
  name: 'reviewer',
  description: 'Reads code, and reports bugs and risks.',
  systemPrompt: 'You review code. Read the files that you are asked about, and list real problems only.',
  middleware: [...lasting, filesystem({ rootDirectory, readOnly: true })],
  maxIterations: 100,
  store,
})

let contextTokens = 0
const gauge = {
  name: 'gauge',
  onSettled({ usage }) {
    contextTokens = usage?.promptTokens ?? contextTokens
  },
}

const reading = ['list_files', 'read_file', 'search_files', 'find_files', 'use_skill']
const agent = new Agent({
  provider,
  systemPrompt: 'You are a coding agent. Read a file before you change it, and keep your changes small.',
  maxIterations: 1000,
  middleware: [
    spend,
    gauge,
    ...lasting,
    filesystem({ rootDirectory }),
    skills({ skillPaths: [join(rootDirectory, 'skills')].filter((path) => existsSync(path)) }),
    agents({ agents: [reviewer] }),
    toolApproval({ store, approved: [...reading, 'delegate_to_reviewer', 'continue_task'] }),
  ],
})

const terminal = createInterface({ input: process.stdin, output: process.stdout })
const lines = terminal[Symbol.asyncIterator]()
let isOpen = true
terminal.on('close', () => {
  isOpen = false
})

/** Gives nothing once the input has ended. */
async function ask(question) {
  terminal.setPrompt(question)
  if (isOpen) terminal.prompt()
  return (await lines.next()).value?.trim()
}

/** The model's text could otherwise move the cursor, and hide what you are about to approve. */
function show(text) {
  const visible = (character) => `\\u{${character.codePointAt(0).toString(16)}}`
  process.stdout.write(text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, visible))
}

function describe({ name, arguments: args }) {
  const marked = (mark, text) => text.replace(/^/gm, `${mark} `)
  const heading = `${name} ${JSON.stringify(args.filePath)}`
  if (name === 'write_file') return `${heading}\n${marked('+', args.content)}`
  if (name !== 'search_and_replace') return `${name} ${JSON.stringify(args)}`
  const edits = args.edits.map(
    ({ search, replace, all }) => `${all ? 'everywhere:\n' : ''}${marked('-', search)}\n${marked('+', replace)}`,
  )
  return [heading, ...edits].join('\n')
}

async function decide({ id, toolCall }) {
  show(`\n${describe(toolCall)}\n`)
  const answer = (await ask('Allow? (y, n, or a reason to refuse) ')) ?? 'n'
  return { id, approved: /^y(es)?$/i.test(answer), reason: /^(y|yes|n|no)$/i.test(answer) ? undefined : answer }
}

async function showStatus() {
  const [{ cost = 0 } = {}] = await spend.report()
  show(`\n[context: ${contextTokens} tokens, cost so far: $${cost.toFixed(4)}]\n`)
}

function showEvent({ type, data }, who = '') {
  if (type === 'content' && who === '') show(data)
  if (type === 'tool_call') show(`\n[${who}${data.name}]\n`)
  if (type === 'tool_result' && data.error) show(`[${who}${data.error}]\n`)
  if (type === 'sub_agent') showEvent(data.event, `${who}${data.agent}: `)
}

let history = []
let running

/** One request, with a pause for each write. `job` is the run's id and input. */
async function work(job) {
  const { id, input } = JSON.parse(job)
  running = new AbortController()
  history = input
  const options = {
    signal: running.signal,
    checkpoint: { store, id },
    // The next request sees the work done so far, also when this one fails or is stopped.
    onStep: (messages) => {
      history = messages
    },
  }
  const resume = []
  try {
    do {
      let result
      for await (const event of agent.stream(input, { ...options, resume: resume.splice(0) })) {
        if (event.type === 'done') result = event.data
        else showEvent(event)
      }
      history = result.messages
      await showStatus()
      for (const interrupt of result.interrupts) resume.push(await decide(interrupt))
    } while (resume.length > 0)
  } catch (error) {
    show(`\n${error.message}`)
  }
  running = undefined
  await store.compareAndSwap(rootDirectory, job, undefined)
}

// Ctrl-C stops the request under way, or else the program.
terminal.on('SIGINT', () => (running ? running.abort() : terminal.close()))

const unfinished = await store.get(rootDirectory)
if (unfinished !== undefined) await work(unfinished)

for (let request = await ask('> '); request !== undefined; request = await ask('\n> ')) {
  if (request === '') continue
  const job = JSON.stringify({ id: randomUUID(), input: [...history, { role: 'user', content: request }] })
  await store.compareAndSwap(rootDirectory, undefined, job)
  await work(job)
}
show('\n')
