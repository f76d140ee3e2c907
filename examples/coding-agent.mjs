// A terminal coding agent. It reads a project, follows its skills, has a sub-agent review, and asks before it writes.
//
//   OPENAI_API_KEY=… node examples/coding-agent.mjs [project folder]
//
// OPENAI_BASE_URL and OPENAI_MODEL say which model. Skills are read from the project's `skills` folder.

import { existsSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { createInterface } from 'node:readline'
import { Agent, agents, createRetryMiddleware, filesystem, memoryStore, skills, toolApproval } from 'hookline'
import { OpenAIProvider } from 'hookline/openai'

const rootDirectory = resolve(process.argv[2] ?? '.')
const provider = new OpenAIProvider({ model: process.env.OPENAI_MODEL ?? 'gpt-5-mini' })
const retry = createRetryMiddleware()

// A sub-agent cannot ask a person, so this one cannot write.
const reviewer = new Agent({
  provider,
  name: 'reviewer',
  description: 'Reads code, and reports bugs and risks.',
  systemPrompt: 'You review code. Read the files that you are asked about, and list real problems only.',
  middleware: [retry, filesystem({ rootDirectory, readOnly: true })],
  store: memoryStore(),
})

const agent = new Agent({
  provider,
  systemPrompt: 'You are a coding agent. Read a file before you change it, and keep your changes small.',
  maxIterations: 40,
  middleware: [
    retry,
    filesystem({ rootDirectory }),
    skills({ skillPaths: [join(rootDirectory, 'skills')].filter((path) => existsSync(path)) }),
    agents({ agents: [reviewer] }),
    toolApproval({
      approved: [
        'list_files',
        'find_files',
        'search_files',
        'read_file',
        'use_skill',
        'delegate_to_reviewer',
        'continue_task',
      ],
    }),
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

let history = []
let running

/** One request, with a pause for each write. */
async function work(request) {
  history.push({ role: 'user', content: request })
  // Saving each step keeps the work done so far when a run fails or is stopped.
  const onStep = (messages) => {
    history = messages
  }
  const resume = []
  do {
    let interrupts = []
    for await (const { type, data } of agent.stream(history, {
      signal: running.signal,
      onStep,
      resume: resume.splice(0),
    })) {
      if (type === 'content') show(data)
      if (type === 'tool_call') show(`\n[${data.name}]\n`)
      if (type === 'tool_result' && data.error) show(`[${data.error}]\n`)
      if (type === 'done') interrupts = data.interrupts
    }
    for (const interrupt of interrupts) resume.push(await decide(interrupt))
  } while (resume.length > 0)
}

// Ctrl-C stops the request under way, or else the program.
terminal.on('SIGINT', () => (running ? running.abort() : terminal.close()))

for (let request = await ask('> '); request !== undefined; request = await ask('\n> ')) {
  if (request === '') continue
  running = new AbortController()
  await work(request).catch((error) => show(`\n${error.message}`))
  running = undefined
}
show('\n')
