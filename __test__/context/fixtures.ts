import {
  type CompletionRequest,
  composeMiddleware,
  createContextMiddleware,
  type Message,
  type Middleware,
  type Provider,
} from 'hookline'

export const user = (content: string): Message => ({ role: 'user', content })

/** About ten tokens a line, each of which names `subject` and its number. */
export const lines = (subject: string, count: number): string =>
  Array.from({ length: count }, (_, at) => `${subject} has some words on line ${at}\n`).join('')

export const step = (id: string, content: string, name = 'look', args: Record<string, unknown> = {}): Message[] => [
  { role: 'assistant', content: '', toolCalls: [{ id, name, arguments: args }] },
  { role: 'tool', content, toolCallId: id },
]

export const steps = (count: number, size = 150, from = 0): Message[] =>
  Array.from({ length: count }, (_, at) => step(`c${from + at}`, lines(`file${from + at}`, size))).flat()

export const RULES: Message = { role: 'system', content: 'Rules' }

/** Keeps its requests, and answers with `reply`. */
export function model(reply: (request: CompletionRequest) => string = () => 'Done.', name?: string) {
  const requests: CompletionRequest[] = []
  const provider: Provider = {
    name: 'test',
    model: name,
    async complete(request) {
      requests.push(request)
      return { id: 'reply', content: reply(request), finishReason: 'stop' }
    },
  }
  return Object.assign(provider, { requests })
}

/** What a model is sent of `messages`. */
export async function sent(
  messages: Message[],
  middleware: Middleware[] = [createContextMiddleware()],
  rest: Partial<CompletionRequest> = {},
): Promise<Message[]> {
  const provider = model()
  await composeMiddleware(middleware)
    .wrap(provider)
    .complete({ messages, ...rest })
  return provider.requests[0]?.messages as Message[]
}

export const textOf = (messages: Message[] | undefined): string => JSON.stringify(messages)

export const unmarked = (messages: Message[]): Message[] => messages.map(({ cacheMark, ...message }) => message)
