/** A world is plain data, and so is the journal of what happened in it. All times are virtual milliseconds. */

import type { Middleware, Provider, Store, Usage } from 'hookline'
import type { seeded } from '../support/random.mjs'

export type Random = ReturnType<typeof seeded>

export interface World {
  seed: number
  door: string
  /** With `'none'`, each built-in keeps its own state. */
  store: 'none' | 'memory' | 'sqlite' | 'redis' | 'custom'
  /** Each process has its own list and its own connection to the store. */
  processes: 1 | 2
  /** Whether the second process is a real one. */
  forks: boolean
  /** Whether each principal brings their own key for the main provider. */
  ownKeys: boolean
  /** Whether the model numbers its tool calls anew in each reply, as some do. */
  reusesCallIds: boolean
  /** Whether every other run of a tool fails, in a way that passes. */
  toolsFail: boolean
  maxTokens?: number
  list: Item[]
  /** By provider, what goes wrong with its first attempt, its second, and so on. */
  troubles: Record<string, (Trouble | null)[]>
  topics: Topic[]
  callers: Caller[]
}

/** One item of the middleware list: its kind, and what that kind drew. */
export type Item = { kind: string } & Record<string, unknown>

export type Trouble =
  | 'overloaded'
  | 'throttled'
  | 'invalid'
  | 'unauthorized'
  | 'late'
  | 'reset'
  | 'dead'
  | 'errorFinish'
  | 'noUsage'
  | 'zeroUsage'

/** A question, and how the model goes about it. Callers share topics, so that they meet in the cache. */
export interface Topic {
  secret: string
  promptWords: number
  replyWords: number
  /** The tools that each reply calls, before the one that answers. */
  steps: string[][]
  /** How the model writes the secret, or its placeholder. */
  spelling: 'plain' | 'glued' | 'upperCase' | 'unbracketed'
  toolMs: number
}

export interface Conduct {
  /** To leave is to break out of a stream. To abandon is to stop reading it without a word. */
  manner: 'waits' | 'aborts' | 'stalls' | 'leaves' | 'abandons' | 'mutates'
  /** When it aborts or mutates, or how long it stalls. */
  ms: number
  /** Whether it stalls by making another call from inside its loop, and waiting for that. */
  asksMeanwhile: boolean
  stream: boolean
  process: number
}

export interface Caller extends Conduct {
  at: number
  principal: string
  /** Whether the principal comes from `withPrincipal`, and not from the door's own option. */
  ambient: boolean
  topic: number
  /** Each is sent for every pause. Only the first goes on to later pauses. */
  answers: Answer[]
}

export interface Answer extends Conduct {
  afterMs: number
  approved: boolean
  /** It is sent under another principal, or with the arguments changed in the saved history. */
  misuse?: 'otherPrincipal' | 'editedHistory'
}

export interface Pause {
  /** All that the app keeps in order to resume. */
  saved: string
  shown: { name: string; arguments: Record<string, unknown> }[]
}

/** One use of a door: a question, or an answer to a pause. */
export interface Turn extends Conduct {
  id: number
  caller: number
  principal: string
  topic: number
  at: number
  endedAt?: number
  /** How many pauses led up to it. */
  pauses?: number
  resumes?: Pause & Pick<Answer, 'approved' | 'misuse'>
  /** The text that reached the caller. */
  heard: string
  pause?: Pause
  error?: { code?: string; message: string }
  /** How many listeners were left on the caller's signal. */
  listeners?: number
}

/** One request, as the vendor saw it. */
export interface Attempt {
  id: number
  turn: number
  principal: string
  provider: string
  key: string
  body: string
  topic: number
  step: number
  stream: boolean
  trouble: Trouble | null
  at: number
  endedAt: number
  /** Whether the client hung up before the end. */
  cut: boolean
  promptTokens: number
  completionTokens: number
}

export interface ToolRun {
  id: number
  turn: number
  name: string
  arguments: Record<string, string>
  at: number
}

export interface Journal {
  turns: Turn[]
  attempts: Attempt[]
  runs: ToolRun[]
  /** What the engine's records say of each attempt. */
  charges: (Usage & { principal: string })[]
  /** What the spend records report at the end. */
  spending: import('hookline').SpendRow<'principal'>[]
  /** Unhandled rejections, uncaught exceptions, pauses without end, and timers that outlived every call. */
  leftovers: string[]
}

export type History = Journal & { world: World; turnOf(event: { turn: number }): Turn }

/** What the items of one process are made with. */
export interface Site {
  world: World
  journal: Journal
  store?: Store
  /** Has `read` called when the world has ended, before its stores close. */
  atEnd(read: () => Promise<unknown>): void
  provider(name: string): Provider
}

/** A moment at which a caller was refused, or was still kept waiting. */
export interface Holdup {
  turn: Turn
  at: number
  refused: boolean
}

/** A kind of middleware. Only `draw` and `make` are required. */
export interface Kind {
  /** The most items of this kind in one list. The default is 1. */
  most?: number
  /** `index` counts the items of this kind. */
  draw(random: Random, world: World, index: number): object
  make(item: Item, site: Site): Middleware
  /** Whether it acts on tool calls alone. */
  forTools?: boolean
  /** The codes that it refuses with. */
  codes?: string[]
  /** Whether, by what the vendor saw, it may have had cause for a holdup. */
  explains?(item: Item, holdup: Holdup, history: History): boolean
  /** Whether it should have made another attempt after these, which are those of one failed call. */
  owesAttempt?(item: Item, attempts: Attempt[], history: History): boolean
  /** Says how its limit was passed. */
  excesses?(item: Item, history: History): Iterable<string>
}

/** What a door is given for a turn. */
export interface Visit {
  prompt: string
  resumes?: { saved: string; approved: boolean }
  stream: boolean
  signal: AbortSignal
  principal?: string
  /** Reads a stream in the caller's manner. It throws if the caller does not read to the end. */
  read<Event>(events: AsyncIterable<Event>, textOf: (event: Event) => string | undefined | false): Promise<void>
  /** Gives the messages back. A caller who mutates will change them while the call is under way. */
  lend<Messages extends object[]>(messages: Messages): Messages
}

export interface Fittings {
  world: World
  list: Middleware[]
  tools: { name: string; execute(args: Record<string, string>): Promise<string> }[]
  provider: Provider
  /** For a vendor's client. */
  connection: { apiKey: string; baseURL: string; fetch: typeof fetch; maxRetries: 0 }
}

export type Door = (fittings: Fittings) => (visit: Visit) => Promise<{ text: string; pause?: Pause }>

/** Where the simulation's servers and files are. */
export interface Places {
  folder: string
  vendorUrl: string
  redisUrl?: string
}
