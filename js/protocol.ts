// Generated from the engine's declarations by src/protocol.rs. Do not edit.

import type { Effect, Later, Wire } from './wire.js'

export const PACKET_CAPACITY = 20

export const AnswerKindValues = ['pass', 'replace', 'block', 'threw', 'invalid'] as const
export type AnswerKind = (typeof AnswerKindValues)[number]

export const ApprovalStatusValues = ['pending', 'approved', 'settled'] as const
export type ApprovalStatus = (typeof ApprovalStatusValues)[number]

export interface ApprovedRun {
  tool: string
  /** Whether layers, which could send the call elsewhere, lie between that run and this one. */
  behindLayers: boolean
  byStaff: boolean
}

/** What the host knows of a run's call as the run arrives. */
export interface Arrival {
  /** The pause that the call has, or is to have. */
  pause?: string | undefined
  /** Whether the call may have paused before. */
  resumed: boolean
  /** Whether the caller has been told that the call needs approval. */
  announced: boolean
  /** Whether nobody is to be asked: the pause is only to be compared with others, or cannot be resumed. */
  unlisted: boolean
  /** Whether the call has waited behind a paused one, and meets no other `toolApproval` after this. */
  held: boolean
  /** Whether the tool is one of hookline's own that act on nothing, such as the search for tools. */
  exempt: boolean
  verdicts: Array<Verdict>
  /** This run, and those that led through bridges to it, if a person has approved them. */
  approvedRuns: Array<ApprovedRun>
}

export const AttemptOutcomeValues = ['ok', 'failed', 'cut-off'] as const
export type AttemptOutcome = (typeof AttemptOutcomeValues)[number]

export interface AttemptRecord {
  provider: string
  model?: string | undefined
  requestId?: string | undefined
  outcome: AttemptOutcome
  /** From the start of the call. */
  startMs: number
  durationMs: number
  usage: Usage
  cost?: number | undefined
}

/** What the inputs of one call share. */
export interface Batch {
  count: number
  route: string
  /** All else that can change a vector. */
  variant: string
  principal?: string | undefined
}

export interface Brief {
  errand: Errand
  principal?: string | undefined
}

export const BudgetUnitValues = ['cost', 'tokens'] as const
export type BudgetUnit = (typeof BudgetUnitValues)[number]

export const CacheMissValues = ['new', 'expired', 'evicted', 'not-stored', 'provider-changed', 'system-changed', 'tools-changed', 'history-or-settings-changed', 'uncacheable', 'unkeyable', 'bypassed', 'store-down'] as const
export type CacheMiss = (typeof CacheMissValues)[number]

export const CallOutcomeValues = ['ok', 'cached', 'refused', 'failed', 'aborted'] as const
export type CallOutcome = (typeof CallOutcomeValues)[number]

export interface CallRecord {
  /** The same as in the call's log lines. */
  callId: string
  outcome: CallOutcome
  /** The name of the provider that answered, or was tried last. */
  provider: string
  /** The model that answered, or else the one that was asked for. */
  model?: string | undefined
  /** The vendor's name for the last request. */
  requestId?: string | undefined
  finishReason?: FinishReason | undefined
  usage: Usage
  /** At the prices of the list's budget or spend record, or else the catalogue's in US dollars. An unknown model has none. */
  cost?: number | undefined
  /** How many requests were sent. */
  attempts: number
  timeline: Array<AttemptRecord>
  /** Why the cache had no answer. */
  cacheMiss?: CacheMiss | undefined
  times: Times
  /** Only an embedding call has this. */
  embeddings?: Embeddings | undefined
}

export interface CheckAnswer {
  id: number
  kind: AnswerKind
  /** The replacement, the reason, what is wrong with the answer, or a description of what was thrown. */
  text: string
}

export const CheckStageValues = ['input', 'output', 'toolResult'] as const
export type CheckStage = (typeof CheckStageValues)[number]

/** A threshold that a key has reached. */
export interface Crossing {
  threshold: number
  unit: BudgetUnit
  standing: Standing
}

export interface Drafted {
  tokens: number
  foldedUntil: number
  foldedBefore: number
  uneditedFrom: number
}

/** The inputs of an embedding call. */
export interface Embeddings {
  inputs: number
  /** Those that were not sent, because the cache had them or they came earlier in the batch. */
  reused: number
  /** The estimate for those. */
  savedTokens: number
}

/** What only the host knows of how a call, or an attempt, ended. */
export interface Ending {
  provider: string
  model?: string | undefined
  requestId?: string | undefined
  firstChunkAt?: number | undefined
  /** Whether the abort came from an `onChunk` hook that threw. */
  interrupted: boolean
  /** How many inputs, if it is an embedding call. */
  inputs?: number | undefined
}

export const ErrandValues = ['texts', 'request', 'parallel', 'stream'] as const
export type Errand = (typeof ErrandValues)[number]

/** What a call brings to the question of whether it may run unasked. */
export interface Exposure {
  /** As the tool declares. */
  readOnly: boolean
  /** Those that the model had read when it made the call. */
  sources: Array<string>
}

export const FinishReasonValues = ['stop', 'tool_calls', 'length', 'content_filter', 'error'] as const
export type FinishReason = (typeof FinishReasonValues)[number]

export interface ForStaff {
  principal?: string | undefined
  details?: string | undefined
  schema?: string | undefined
}

export const HookValues = ['beforeRequest', 'afterResponse', 'onError', 'onToolCall', 'onToolResult', 'wrapRequest', 'onChunk', 'handle', 'wrapAttempt', 'onSettled'] as const
export type Hook = (typeof HookValues)[number]

export interface InboxQuery {
  status: RequestStatus
  limit: number
  after?: string | undefined
}

export interface Input {
  /** The text, or the tokens written out. */
  text: string
  /** How many tokens, if it was given as tokens. */
  tokens?: number | undefined
}

/** What a cache key is made of. */
export interface KeyParts {
  /** The route of the call's own provider. */
  route: string
  /** Its credential, if the request draws on what that account holds. */
  account?: string | undefined
  principal?: string | undefined
  /** All of the request that can change its reply, or what the user's `keyFn` gave in its place. */
  request?: string | undefined
  isCustom: boolean
  isCacheable: boolean
}

export const LimitOptionValues = ['maxTokens', 'maxCost', 'maxRequestsPerMinute', 'maxTokensPerMinute', 'maxCallsPerMinute', 'maxCallsPerRun', 'maxConcurrent', 'burst'] as const
export type LimitOption = (typeof LimitOptionValues)[number]

/** The way by which a call has come to its tool. */
export interface Lineage {
  /** The names that hooks and layers have replaced. */
  earlierNames: Array<string>
  /** Whether the built-in has met the call under this name already, in a list round this bridge. */
  isAppliedOutside: boolean
}

/** An item of a pool's `providers`, as one call can use it. */
export interface ListedMember {
  index: number
  provider: Provider
  /** Whether it is the very object that the call was made to. */
  isOwn: boolean
  /** Whether it gets the request in the framework's own form. */
  isNative: boolean
}

export const LookupValues = ['unknown', 'withheld', 'found'] as const
export type Lookup = (typeof LookupValues)[number]

/** The name that a call has as it enters the layers, or that one of them gives it. */
export interface Naming {
  name: string
  layersPassed: number
  lookup: Lookup
  /** The toolset that would have a tool of that name, if it had such a command. */
  toolset?: string | undefined
  /** Whether the arguments could not even be read. */
  unreadable: boolean
  /** The roles that the host gave the call, that it had under its last name, and that the tool declares. */
  givenRole?: Role | undefined
  earlierRole?: Role | undefined
  declaredRole?: Role | undefined
}

export interface Opening {
  /** The same for the requests of one conversation, and for few others. */
  name: string
  /** The request without its messages. */
  rest: RequestSize
  offersRecall: boolean
}

/** The host's half of a plan: the positions of each phase in running order, and what it may rely on. */
export interface Order {
  beforeRequest: Array<number>
  wrapRequest: Array<number>
  wrapAttempt: Array<number>
  onSettled: Array<number>
  onChunk: Array<number>
  afterResponse: Array<number>
  onError: Array<number>
  onToolCall: Array<number>
  handle: Array<number>
  onToolResult: Array<number>
  /** Whether this is the plan of embedding calls. */
  embeds: boolean
  /** Those whose hooks could refuse a call or name its principal, and that this plan leaves out unasked. */
  passedOver: Array<number>
  /** Whether chunks wait until the whole reply has passed the hooks. */
  holdsStream: boolean
  /** Those that hold the stream without having asked to. */
  implicitHolders: Array<number>
  /** Those that do nothing for a caller who calls the model by hand. */
  needProvider: Array<number>
  /** Those that apply to sub-agents too. */
  inherited: Array<number>
  /** Whether a model call involves a built-in. If not, a single phase can run without the engine. */
  decidesModel: boolean
  /** Those that keep tools from running. */
  restraints: Array<number>
  /** Whether a built-in refuses some tools by their names. */
  screensTools: boolean
  /** Whether any other built-in stands between the `handle` layers and the tool. */
  guardsTools: boolean
  /** Whether one of those does more than check results. */
  governsTools: boolean
  checksToolResults: boolean
  /** Whether a tool call is more than its `handle` layers. */
  surroundsTools: boolean
  /** Whether a provider call can outlive its caller, for the sake of followers. */
  sharesAttempts: boolean
  /** Whether the engine may cancel a provider call while the caller still waits. */
  cancelsAttempts: boolean
  cancelsTools: boolean
  /** Whether the list has a retry, so that nothing outside it should retry as well. */
  retries: boolean
  /** Whether a built-in counts or repeats attempts, so that no SDK beneath may retry unseen. */
  ownsAttempts: boolean
  /** Whether each request needs a place at a gate, so that a provider must not send a mended one by itself. */
  gatesRequests: boolean
  /** Whether a call may go to a provider other than its own. */
  reroutes: boolean
  /** Whether a reply without usage needs an estimate. */
  readsUsage: boolean
  /** Whether a call must know the call inside whose attempt it is made. */
  tracksNesting: boolean
  /** Whether chunks may change on their way out. */
  rewritesChunks: boolean
  redacts: boolean
  hasGuardrails: boolean
  /** Whether a guardrail may refuse or replace messages. */
  checksRequests: boolean
  /** Whether a conversation may be longer than what is sent of it. */
  editsContext: boolean
  /** Whether anyone reads the record of a model call. */
  keepsRecord: boolean
  /** How long a stream's readers may keep it waiting before it is read ahead of them. */
  readAheadMs?: number | undefined
  /** How long a stream that is still running may go unread before it is ended. */
  unreadMs?: number | undefined
}

export interface PooledCall {
  /** A text that stays the same from turn to turn. */
  conversation: string
  /** Whether the request says that only its own provider can answer it. */
  isBound: boolean
  /** Where `providers` lists the very object that the call was made to. */
  ownIndex?: number | undefined
}

/** How far the stream of a task's latest attempt has come. */
export interface Progress {
  /** Whether content from this call has reached a reader. */
  delivered: boolean
  /** The estimate for what the provider has sent. There is none unless it streams. */
  generatedTokens?: number | undefined
  /** How long the provider has kept its reader waiting. There is none before its first chunk. */
  silenceMs?: number | undefined
  /** How long the reader has kept the provider waiting, in all. */
  readerMs: number
  /** Whether a guardrail has blocked the call, in a task beside it. */
  halted: boolean
}

/** A provider as policies know it. */
export interface Provider {
  /** Names the endpoint and model: `id:` and the provider's `id`, or a name for the object. */
  route: string
  /** Names the key or account. It is never the key itself. */
  credential?: string | undefined
  id?: string | undefined
  model?: string | undefined
  name: string
  url?: string | undefined
  /** Whether it is an embedding model. */
  embeds?: boolean | undefined
}

export interface Redeemed {
  pause?: string | undefined
  /** Hooks have made different runs of the waiting calls, so it takes a probe to choose. */
  needsProbe: boolean
}

export interface Rejection {
  kind: RejectionKind
  message: string
}

export const RejectionKindValues = ['invalid-tool-name', 'invalid-command-path', 'constraint-violation'] as const
export type RejectionKind = (typeof RejectionKindValues)[number]

/** A reply, reduced to what decisions need. */
export interface Reply {
  finish: FinishReason
  usage?: Usage | undefined
  /** The estimate for a reply without usage, if the list needs one. */
  generatedTokens: number
  cached: boolean
  /** Whether a tool call came with arguments that cannot be read. */
  garbled: boolean
  /** Whether it has neither text nor tool calls. */
  empty: boolean
}

/** The parts of a request that tend to change unnoticed. */
export interface RequestParts {
  /** The principal, the number of messages and the last of them. */
  question: string
  route: string
  system: string
  tools: string
}

export interface RequestSize {
  /** The estimate for the text of the messages and tools. */
  textTokens: number
  /** Images and files. */
  attachments: number
  /** The request's `maxTokens`, or 0. */
  maxReplyTokens: number
  /** Whether the reply costs no tokens, as with embeddings. */
  replyless: boolean
}

export const RequestStatusValues = ['pending', 'approved', 'denied'] as const
export type RequestStatus = (typeof RequestStatusValues)[number]

export const RestartValues = ['wait', 'asMade', 'asEdited'] as const
export type Restart = (typeof RestartValues)[number]

export interface Resumption {
  restart: Restart
  edit?: string | undefined
  verdicts: Array<Verdict>
  /** The run that the call waits at, or waited at. */
  waiting?: StoredRun | undefined
}

export const RoleValues = ['tool', 'infra'] as const
export type Role = (typeof RoleValues)[number]

/** How a call of that name goes on. */
export interface Route {
  role: Role
  /** The place of the first layer that does not get the call. From there on, only layers that watch see it. */
  openLayers: number
  /** What it meets there in place of the tool. It goes before any complaint about the arguments. */
  rejection?: Rejection | undefined
}

export interface Ruling {
  request: StoredRequest
  /** Whether this made the decision, and did not just repeat it. */
  isNew: boolean
}

export interface RunCount {
  /** The counter as it now is. */
  count: number
  /** Where a host keeps counters for one turn only: the tools that the run's earlier turns called. */
  earlierCalls: Array<string>
}

export interface RunFacts {
  name: string
  role: Role
  principal?: string | undefined
  /** Whether the call has been renamed, or has come through another list. */
  hasLineage: boolean
}

/** Whose a call is, as JSON. */
export interface Spender {
  /** A string, or `null`. */
  principal: string
  /** An object of strings, with its keys in order. */
  tags: string
}

/** How a key stands against one limit. */
export interface Standing {
  limit: number
  used: number
  remaining: number
  resetAt?: number | undefined
}

/** What the ledgers hold about one pause. */
export interface StoredPause {
  id: string
  /** The call as the model made it, and the tool that it named, which the host reads from that. */
  call?: string | undefined
  called?: string | undefined
  runs: Array<StoredRun>
}

/** An approval, for the inbox and for `onDecision`. */
export interface StoredRequest {
  run: StoredRun
  call?: string | undefined
  principal?: string | undefined
  details?: string | undefined
  schema?: string | undefined
  status: RequestStatus
  askedAt?: number | undefined
  expiresAt?: number | undefined
  by?: string | undefined
  reason?: string | undefined
  decidedAt?: number | undefined
  /** Whether a conversation has come back for the yes. */
  hasStarted: boolean
  /** Its place in the list that it was read from. */
  cursor?: string | undefined
}

/** An approval as the host reads it. */
export interface StoredRun {
  id: string
  tool: string
  arguments: string
  input?: string | undefined
  edit?: string | undefined
  hasPrecondition: boolean
  /** Whether it is the call's first run of that tool. */
  isFirst: boolean
  status: ApprovalStatus
  staff: boolean
  why?: Why | undefined
  /** Which of the `toolApproval`s that were searched holds it. */
  holder: number
}

export interface Streamed {
  text: string
  isLast: boolean
}

export interface Subject {
  stage: CheckStage
  text: string
  tool?: string | undefined
  /** Whether it has just been written, so that no earlier verdict on the same words counts. */
  isNew: boolean
  /** Whether it is a tool's error. */
  isError: boolean
  /** Whether it is a message of the user's that a newer one follows. */
  isSuperseded: boolean
}

/** All that a plan depends on besides the conversation. */
export interface Terms {
  /** What a token costs when it is read from the vendor's cache, and when it is not, as multiples of plain input. */
  readPrice: number
  writePrice: number
  /** The room for messages. */
  maxTokens: number
  maxMessages: number
  /** Whether the model can ask for what is left out. If not, only a lack of room leads to an edit. */
  canRecall: boolean
  summarizes: boolean
}

export interface Ticket {
  name: string
  /** The name that a denial of the same question would show, and when the model made the call, if hookline marked it. */
  mark?: string | undefined
  issuedAt?: number | undefined
  /** Of a denial. */
  reason?: string | undefined
  /** Names the call by its id, tool and arguments. It is also the id that 0.1.0 gave the call's pause. */
  call: string
  /** A pause that the call has just been given by the one who answers, to tell theirs from others'. */
  probe?: string | undefined
}

/** Where a call's time went. */
export interface Times {
  /** In the user's hooks and layers. */
  hooksMs: number
  /** Waiting for a limiter, a budget, or an identical call in flight. */
  queueMs: number
  /** Between retries. */
  backoffMs: number
  providerMs: number
  /** From the start of the call to the first content of a stream. */
  firstChunkMs?: number | undefined
  totalMs: number
}

/** The tool results of a conversation. */
export interface ToolHistory {
  /** By run, and then by step. Results have one number if their calls and their outcomes are the same. */
  runs: Array<Array<Array<number>>>
  /** For each number, its tool's place in `tools`. */
  toolOf: Array<number>
  tools: Array<string>
}

/** The tools of a request, and what its conversation has done with them. */
export interface ToolListing {
  names: Array<string>
  /** The places of those that cannot wait for a search, such as the vendor's own. */
  needed: Array<number>
  /** The names that searches gave or that were called, oldest first. A tool that the request demands is last. */
  used: Array<string>
}

/** Places in a `ToolListing`. */
export interface ToolOffer {
  /** Offered from the start. */
  fixed: Array<number>
  /** Offered after those. */
  found: Array<number>
}

/** What has happened in a call so far, besides its result. */
export interface Traces {
  /** Whether it runs on an approval, here or in a bridge above or beneath. */
  isApproved: boolean
  /** Whether it has given something that a saved result would lack, such as stdout. */
  hasSideOutput: boolean
  /** Whether output has gone to a reader, or an argument is a stream. */
  hasUsedStreams: boolean
  /** Whether the tool's latest run threw a `ToolError` that blames the call. */
  isRejected: boolean
  /** Whether a bridge beneath has given up on a tool that is still at work. */
  isRunningBeneath: boolean
}

export const TrustValues = ['unmarked', 'trusted', 'untrusted'] as const
export type Trust = (typeof TrustValues)[number]

export interface Usage {
  promptTokens: number
  completionTokens: number
  /** Among the prompt tokens. */
  cacheReadTokens: number
  /** Among the prompt tokens. */
  cacheWriteTokens: number
  /** Among the cache writes: those that are kept for an hour. */
  cacheWriteHourTokens: number
  /** Among the completion tokens. */
  reasoningTokens: number
  estimated: boolean
}

/** A person's answer. `edit` is the text of the arguments that they gave, unless those are the ones shown. */
export interface Verdict {
  id: string
  approved: boolean
  by?: string | undefined
  reason?: string | undefined
  edit?: string | undefined
  /** Whether the tool's precondition has been asked again, ahead of the turn's calls, and what it said. */
  rechecked: boolean
  precondition?: string | undefined
}

export interface Why {
  text: string
  untrusted: Array<string>
}

export interface WrittenRun {
  /** The model's call, and the run's arguments after and before its schema. */
  call?: string | undefined
  arguments: string
  input?: string | undefined
  /** How many bridges lie between the caller and the run. */
  depth: number
  /** The inputs of the call's runs of this tool there, ending with this one's. */
  inputs: Array<string>
}

export interface ApprovalEffects<Call> {
  arrive(call: Call): Later<Arrival>
  /** Waits until the runs of the same turn that arrived earlier have started their tools. */
  waitInLine(call: Call): Later<void>
  /** Calls the user's `approved` function. */
  isApproved(call: Call): Later<boolean>
  describeExposure(call: Call): Later<Exposure>
  writeRun(call: Call): Later<WrittenRun>
  askPrecondition(call: Call): Later<string | undefined>
  describeForStaff(call: Call): Later<ForStaff>
  /** Calls the user's `onDecision`. */
  reportDecision(call: Call, request: StoredRequest): Later<void>
  pause(call: Call, pause: string, stored: StoredRun): Later<void>
  /** Gives the run the arguments that were approved. It throws if they are invalid. */
  loadRun(call: Call, stored: StoredRun): Later<void>
  /** There is none if the run has gone on to wait for staff, and no tool has started. Its yes is then still good. */
  saveOutcome(call: Call, thrown: { error: unknown } | undefined, edit: string | undefined): Later<string | undefined>
  /** Gives the run a saved result, or throws a saved error. */
  replay(call: Call, outcome: string, edit: string | undefined): Later<void>
  /** Approval could not do its work. That is no result for the model, so the caller fails with it. */
  failCaller(call: Call, error: unknown): Later<void>
}

export interface AttemptEffects {
  /** The provider that the `wrapAttempt` layers chose. */
  getChosenProvider(): Later<number>
}

export interface BudgetEffects<Call> {
  /** Starts the user's callback for each, and waits for none. */
  onThreshold(call: Call, crossings: Array<Crossing>): Later<void>
}

export interface CacheEffects<Call> {
  fingerprint(call: Call): Later<KeyParts>
  describeRequest(call: Call): Later<RequestParts>
  /** The reply, serialised. Answers nothing if that would lose some of it, or if it is not in the form asked for. */
  saveReply(call: Call): Later<string | undefined>
  /** Takes a saved reply as this call's. */
  loadReply(call: Call, saved: string): Later<Reply>
  /** Shares another task's call to the provider, chunk by chunk. It answers or throws once that task lands, and answers nothing if it ends without landing. */
  follow(call: Call, leader: number): Later<Reply | undefined>
  /** Stops following, and tells whether it could: not once content has gone out. */
  unfollow(call: Call): Later<boolean>
  /** Gives this task's reply to those of another task's followers who have had no content yet. */
  relieve(call: Call, leader: number): Later<void>
  /** Gives this task's reply, or its error, to its followers. */
  land(call: Call, failure: { error: unknown } | undefined): Later<void>
}

export interface CalendarEffects<Call> {
  /** How many milliseconds the zone's clocks are ahead of UTC at that time. It never throws. */
  zoneOffset(call: Call, time: number): Later<number>
}

export interface CallEffects {
  /** Runs every `onError` hook. Throws the replacement, if one of them made one. */
  runOnError(error: unknown): Later<void>
  /** The error and its causes, as JSON. */
  describeError(error: unknown): Later<string>
  getPrincipal(): Later<string | undefined>
  /** Facts for a log line about the call's start or end, with conversation text only if `content` is set. */
  summarize(isEnd: boolean, content: boolean): Later<unknown>
}

export interface ContextEffects<Call> {
  /** Takes the request's messages as the conversation that the other effects work on. */
  openConversation(call: Call): Later<Opening>
  /** Has the outline lay the conversation out. */
  draftRequest(call: Call, terms: Terms): Later<Drafted>
  /** The same for the same principal and the same messages before `until`. */
  digestMessages(call: Call, until: number): Later<string>
  /** Has the summariser add the messages from `from` to `until` to an `earlier` summary. It reads at most `max_tokens`. */
  writeSummary(call: Call, earlier: string, from: number, until: number, maxTokens: number): Later<string>
  /** Makes the draft the request. Reasoning is left out of the messages before `reasoning_from`. */
  editRequest(call: Call, summary: string, reasoningFrom: number): Later<void>
  /** Refuses the reply's tool calls that hold a copy of a stub. */
  refuseCopiedStubs(call: Call): Later<void>
}

export interface FallbackEffects<Call> {
  shouldFallback(call: Call, error: unknown): Later<boolean>
  /** Whether the request says that only its own provider can answer it. */
  isBound(call: Call): Later<boolean>
  isSameObject(call: Call, one: number, other: number): Later<boolean>
}

export interface GuardrailEffects<Call> {
  /** Inspects the request's messages, and puts replacements in. It throws if input is blocked, and answers with the error's message if the call goes on without a new message. */
  checkRequest(call: Call, isParallel: boolean): Later<string | undefined>
  /** Starts to inspect the request's input. No chunk goes out until that has passed, and a block halts the call. */
  startParallelChecks(call: Call): Later<void>
  /** From now on, text goes out only when an inspection has released it, and a block halts the call. */
  holdText(call: Call): Later<void>
  /** Waits for the inspections under way, and throws if one has blocked. */
  awaitChecks(call: Call): Later<void>
  /** Inspects what no stream's inspection has covered of the reply, and puts replacements in. */
  checkReply(call: Call): Later<void>
  /** Inspects the tool's result, or its error. It throws if that is blocked, or if an error is replaced. */
  checkToolResult(call: Call, failure: { error: unknown } | undefined): Later<void>
  /** Inspects a result that the caller got by hand, and answers with the error's message if it is blocked. */
  checkReportedResult(call: Call): Later<string | undefined>
}

export interface InspectionEffects {
  describeInspection(): Later<Brief>
  /** The next of the texts to inspect. They are numbered from 0. */
  takeSubject(): Later<Subject | undefined>
  /** What a stream has brought, once that is `at_least` so long or the stream has ended. */
  takeStreamed(atLeast: number): Later<Streamed>
  /** Calls a check of the guardrail `at` that place, and answers nothing if that gives a promise. */
  startCheck(id: number, at: number, subject: number, stage: CheckStage, text: string): Later<CheckAnswer | undefined>
  /** The answer of the next check whose promise settles. */
  awaitAnswer(): Later<CheckAnswer>
  replaceSubject(subject: number, text: string): Later<void>
  /** `cause` is the id of the check that threw. With a `stand_in` for the model to read, the call goes on. */
  blockSubject(subject: number, refusal: string, cause: number | undefined, standIn: string | undefined): Later<void>
  /** Of the oldest text that is held back, lets some out, replaces some, and lets some more out. */
  releaseText(kept: number, dropped: number, replacement: string, keptAfter: number): Later<void>
}

export interface LimitEffects<Call> {
  /** Calls the user's function for that option, and checks what it gives. */
  readLimit(call: Call, option: LimitOption): Later<number>
}

export interface LoggingEffects<Call> {
  log(call: Call, line: string): Later<void>
  /** The text with placeholders for what the call's redaction hides. */
  conceal(call: Call, text: string): Later<string>
}

export interface LoopGuardEffects<Call> {
  /** Gives nothing if no two results are the same. */
  readToolHistory(call: Call): Later<ToolHistory | undefined>
  /** Adds a warning to these results, which are counted through the whole history. */
  warnOfRepeats(call: Call, results: Array<number>): Later<void>
  /** Throws. */
  endLoop(call: Call, tool: string, repeats: number): Later<void>
}

export interface ManualEffects {
  /** Gives the request to a caller who calls the model by hand, and answers when they report back. */
  handOver(): Later<Reply>
}

export interface ModelEffects {
  /** Runs the `wrapRequest` layers. Each call of the innermost `next` is a task of its own. */
  runWrapRequest(): Later<Reply>
  /** Runs the `wrapAttempt` layers. Each call of the innermost `next` is a task of its own. */
  runWrapAttempt(number: number, provider: number): Later<Reply>
  /** Sends the reply to the stream's reader through `onChunk`, unless it has gone out live, and waits for that. */
  deliver(): Later<void>
}

export interface PoolEffects<Call> {
  describePooledCall(call: Call): Later<PooledCall>
  /** The items of `providers` that can answer this call. */
  listMembers(call: Call): Later<Array<ListedMember>>
  /** Readies an item of `providers`, or the call's own provider, and notes its headers under `ticket`. */
  enlistMember(call: Call, index: number | undefined, ticket: number): Later<number>
  /** Notes the headers of that request's error, if any, and tells how long a reader kept its stream waiting. */
  dischargeMember(call: Call, ticket: number, failure: { error: unknown } | undefined): Later<number>
  /** The rate-limit headers that any call has noted since it was last asked, as pairs of a ticket and headers. */
  takeRateLimitHeaders(call: Call): Later<unknown | undefined>
}

export interface ProviderEffects {
  callProvider(provider: number): Later<Reply>
  /** Whether the provider that has just failed has mended the request, and asks to be called again. */
  takeResend(): Later<boolean>
}

export interface RateLimitEffects<Call> {
  onRateLimited(call: Call, error: unknown): Later<void>
}

export interface RedactionEffects<Call> {
  /** Puts placeholders into the request. From then on, chunks are restored as they go out. */
  redact(call: Call): Later<void>
  /** Restores the placeholders in the reply. */
  restore(call: Call): Later<void>
}

export interface RequestEffects {
  /** Runs the `beforeRequest` hooks that have not run yet, up to the one at `until` in the plan's order. */
  runBeforeRequest(until: number): Later<void>
  runAfterResponse(): Later<void>
  /** The model that the latest reply names. */
  getAnsweredModel(): Later<string | undefined>
  measureRequest(): Later<RequestSize>
  describeProvider(provider: number): Later<Provider>
  describeEnd(failure: { error: unknown } | undefined): Later<Ending>
  /** Starts every `onSettled` hook, and waits for none. */
  runOnSettled(record: CallRecord, failure: { error: unknown } | undefined): Later<void>
}

export interface RetryEffects<Call> {
  shouldRetry(call: Call, error: unknown): Later<boolean>
  onRetry(call: Call, error: unknown, attempt: number, delayMs: number): Later<void>
  /** How often a caller who calls the model by hand has retried. */
  countRetries(call: Call): Later<number>
  /** Tells that caller to make the retry with this number. */
  adviseRetry(call: Call, retry: number): Later<void>
}

export interface ScopeEffects<Call> {
  /** Calls the user's `per` function. */
  scopeKey(call: Call): Later<string | undefined>
}

export interface SpendEffects<Call> {
  /** Calls the user's `tags` function. It never throws. */
  describeSpender(call: Call): Later<Spender>
  /** Asks for the book to be saved: soon, or at once because much is waiting. */
  scheduleSave(call: Call, isUrgent: boolean): Later<void>
  warnUnpriced(call: Call, model: string): Later<void>
}

export interface TaskEffects {
  /** Makes an error, cancels the effect under way with it, and throws it. */
  raise(refusal: string): Later<void>
  /** Gives the caller the task's result or failure now, ahead of its end. */
  answerCaller(failure: { error: unknown } | undefined): Later<void>
}

export interface ToolEffects {
  runOnToolCall(): Later<void>
  /** Follows the call's route, and tells whether it is paused. Each call of the innermost `next` is a task. */
  runLayers(): Later<boolean>
  runOnToolResult(): Later<void>
}

export interface ToolRunEffects {
  describeToolRun(): Later<RunFacts>
  /** `at` is the place of the built-in that asks. */
  describeLineage(at: number): Later<Lineage>
  describeTraces(): Later<Traces>
  /** Answers once the call's runs that were cut off have ended. */
  awaitTool(): Later<void>
  /** Gives the caller the run's failure now, and then waits like `AwaitTool`, without keeping the process alive. */
  outlastCaller(failure: { error: unknown } | undefined, maxMs: number): Later<void>
  /** The arguments as a text that is the same for equal ones. There is none unless they are data. */
  writeArguments(): Later<string | undefined>
  /** Runs the tool on a copy of the arguments, and tells whether that paused the call, in a bridge beneath. */
  runTool(): Later<boolean>
  /** The tool's result as text, with its parts and artifacts. There is none unless it would come back the same. */
  saveResult(): Later<string | undefined>
  loadResult(saved: string): Later<void>
  /** Throws a `ToolError`. */
  rejectRun(rejection: Rejection): Later<void>
  /** Changes a counter of the agent's run that the call belongs to. */
  countInRun(counter: string, change: number): Later<RunCount>
}

export interface ToolSearchEffects<Call> {
  /** Gives nothing for a request that does not offer the search. */
  listTools(call: Call): Later<ToolListing | undefined>
  offerTools(call: Call, offer: ToolOffer): Later<void>
}

export interface VectorEffects {
  /** Starts a lookup of the call's inputs. It answers nothing if they cannot be cached one by one. */
  openBatch(): Later<Batch | undefined>
  getInput(place: number): Later<Input>
  /** Takes a saved vector for that input, and tells whether it could be read. */
  loadVector(place: number, saved: string): Later<boolean>
  /** Leaves only these inputs in the request. */
  narrowBatch(places: Array<number>): Later<void>
  /** One of the vectors that answered the narrowed request, serialised. */
  saveVector(index: number): Later<string>
  /** Makes the whole reply, in which each input has the vector of the input at its source. */
  closeBatch(sources: Array<number>): Later<Reply>
}

export function putProgress(wire: Wire, value: Progress): void { wire.putNumber(value.delivered ? 1 : 0); if (value.generatedTokens == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.generatedTokens); } if (value.silenceMs == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.silenceMs); } wire.putNumber(value.readerMs); wire.putNumber(value.halted ? 1 : 0); }

export const EFFECTS: ReadonlyMap<number, Effect> = new Map<number, Effect>([
  [2792203, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ApprovalEffects<unknown>).arrive(task),
    answer(task, wire, value: Arrival) { wire.putJson(value); },
  }],
  [8039863, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ApprovalEffects<unknown>).waitInLine(task),
    answer(task, wire, value: void) { },
  }],
  [14489387, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ApprovalEffects<unknown>).isApproved(task),
    answer(task, wire, value: boolean) { wire.putNumber(value ? 1 : 0); },
  }],
  [15817954, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ApprovalEffects<unknown>).describeExposure(task),
    answer(task, wire, value: Exposure) { wire.putJson(value); },
  }],
  [13616689, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ApprovalEffects<unknown>).writeRun(task),
    answer(task, wire, value: WrittenRun) { wire.putJson(value); },
  }],
  [8112837, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ApprovalEffects<unknown>).askPrecondition(task),
    answer(task, wire, value: string | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value); } },
  }],
  [5225104, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ApprovalEffects<unknown>).describeForStaff(task),
    answer(task, wire, value: ForStaff) { wire.putJson(value); },
  }],
  [11279195, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ApprovalEffects<unknown>).reportDecision(task, JSON.parse(wire.text()) as StoredRequest),
    answer(task, wire, value: void) { },
  }],
  [4520383, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ApprovalEffects<unknown>).pause(task, wire.text(), JSON.parse(wire.text()) as StoredRun),
    answer(task, wire, value: void) { },
  }],
  [4823992, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ApprovalEffects<unknown>).loadRun(task, JSON.parse(wire.text()) as StoredRun),
    answer(task, wire, value: void) { },
  }],
  [14381370, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ApprovalEffects<unknown>).saveOutcome(task, wire.number() === 0 ? undefined : { error: task.errorAt(wire.number()) }, wire.number() === 0 ? undefined : wire.text()),
    answer(task, wire, value: string | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value); } },
  }],
  [16748857, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ApprovalEffects<unknown>).replay(task, wire.text(), wire.number() === 0 ? undefined : wire.text()),
    answer(task, wire, value: void) { },
  }],
  [2006647, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ApprovalEffects<unknown>).failCaller(task, task.errorAt(wire.number())),
    answer(task, wire, value: void) { },
  }],
  [6318450, {
    perform: (task, wire) => (task as unknown as AttemptEffects).getChosenProvider(),
    answer(task, wire, value: number) { wire.putNumber(value); },
  }],
  [14384898, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as BudgetEffects<unknown>).onThreshold(task, JSON.parse(wire.text()) as Array<Crossing>),
    answer(task, wire, value: void) { },
  }],
  [1963076, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as CacheEffects<unknown>).fingerprint(task),
    answer(task, wire, value: KeyParts) { wire.putText(value.route); if (value.account == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value.account); } if (value.principal == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value.principal); } if (value.request == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value.request); } wire.putNumber(value.isCustom ? 1 : 0); wire.putNumber(value.isCacheable ? 1 : 0); },
  }],
  [14497505, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as CacheEffects<unknown>).describeRequest(task),
    answer(task, wire, value: RequestParts) { wire.putText(value.question); wire.putText(value.route); wire.putText(value.system); wire.putText(value.tools); },
  }],
  [3304539, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as CacheEffects<unknown>).saveReply(task),
    answer(task, wire, value: string | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value); } },
  }],
  [16131646, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as CacheEffects<unknown>).loadReply(task, wire.text()),
    answer(task, wire, value: Reply) { wire.putNumber(FinishReasonValues.indexOf(value.finish)); if (value.usage == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.usage.promptTokens); wire.putNumber(value.usage.completionTokens); wire.putNumber(value.usage.cacheReadTokens); wire.putNumber(value.usage.cacheWriteTokens); wire.putNumber(value.usage.cacheWriteHourTokens); wire.putNumber(value.usage.reasoningTokens); wire.putNumber(value.usage.estimated ? 1 : 0); } wire.putNumber(value.generatedTokens); wire.putNumber(value.cached ? 1 : 0); wire.putNumber(value.garbled ? 1 : 0); wire.putNumber(value.empty ? 1 : 0); },
  }],
  [9088381, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as CacheEffects<unknown>).follow(task, wire.number()),
    answer(task, wire, value: Reply | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(FinishReasonValues.indexOf(value.finish)); if (value.usage == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.usage.promptTokens); wire.putNumber(value.usage.completionTokens); wire.putNumber(value.usage.cacheReadTokens); wire.putNumber(value.usage.cacheWriteTokens); wire.putNumber(value.usage.cacheWriteHourTokens); wire.putNumber(value.usage.reasoningTokens); wire.putNumber(value.usage.estimated ? 1 : 0); } wire.putNumber(value.generatedTokens); wire.putNumber(value.cached ? 1 : 0); wire.putNumber(value.garbled ? 1 : 0); wire.putNumber(value.empty ? 1 : 0); } },
  }],
  [16033989, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as CacheEffects<unknown>).unfollow(task),
    answer(task, wire, value: boolean) { wire.putNumber(value ? 1 : 0); },
  }],
  [12178907, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as CacheEffects<unknown>).relieve(task, wire.number()),
    answer(task, wire, value: void) { },
  }],
  [15603330, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as CacheEffects<unknown>).land(task, wire.number() === 0 ? undefined : { error: task.errorAt(wire.number()) }),
    answer(task, wire, value: void) { },
  }],
  [15789012, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as CalendarEffects<unknown>).zoneOffset(task, wire.number()),
    answer(task, wire, value: number) { wire.putNumber(value); },
  }],
  [13116677, {
    perform: (task, wire) => (task as unknown as CallEffects).runOnError(task.errorAt(wire.number())),
    answer(task, wire, value: void) { },
  }],
  [3579474, {
    perform: (task, wire) => (task as unknown as CallEffects).describeError(task.errorAt(wire.number())),
    answer(task, wire, value: string) { wire.putText(value); },
  }],
  [16583074, {
    perform: (task, wire) => (task as unknown as CallEffects).getPrincipal(),
    answer(task, wire, value: string | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value); } },
  }],
  [1964409, {
    perform: (task, wire) => (task as unknown as CallEffects).summarize(wire.number() !== 0, wire.number() !== 0),
    answer(task, wire, value: unknown) { wire.putJson(value); },
  }],
  [1066403, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ContextEffects<unknown>).openConversation(task),
    answer(task, wire, value: Opening) { wire.putText(value.name); wire.putNumber(value.rest.textTokens); wire.putNumber(value.rest.attachments); wire.putNumber(value.rest.maxReplyTokens); wire.putNumber(value.rest.replyless ? 1 : 0); wire.putNumber(value.offersRecall ? 1 : 0); },
  }],
  [1372689, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ContextEffects<unknown>).draftRequest(task, JSON.parse(wire.text()) as Terms),
    answer(task, wire, value: Drafted) { wire.putNumber(value.tokens); wire.putNumber(value.foldedUntil); wire.putNumber(value.foldedBefore); wire.putNumber(value.uneditedFrom); },
  }],
  [8206826, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ContextEffects<unknown>).digestMessages(task, wire.number()),
    answer(task, wire, value: string) { wire.putText(value); },
  }],
  [4375127, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ContextEffects<unknown>).writeSummary(task, wire.text(), wire.number(), wire.number(), wire.number()),
    answer(task, wire, value: string) { wire.putText(value); },
  }],
  [8577819, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ContextEffects<unknown>).editRequest(task, wire.text(), wire.number()),
    answer(task, wire, value: void) { },
  }],
  [7173762, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ContextEffects<unknown>).refuseCopiedStubs(task),
    answer(task, wire, value: void) { },
  }],
  [475173, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as FallbackEffects<unknown>).shouldFallback(task, task.errorAt(wire.number())),
    answer(task, wire, value: boolean) { wire.putNumber(value ? 1 : 0); },
  }],
  [16767256, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as FallbackEffects<unknown>).isBound(task),
    answer(task, wire, value: boolean) { wire.putNumber(value ? 1 : 0); },
  }],
  [440488, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as FallbackEffects<unknown>).isSameObject(task, wire.number(), wire.number()),
    answer(task, wire, value: boolean) { wire.putNumber(value ? 1 : 0); },
  }],
  [2828984, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as GuardrailEffects<unknown>).checkRequest(task, wire.number() !== 0),
    answer(task, wire, value: string | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value); } },
  }],
  [16661513, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as GuardrailEffects<unknown>).startParallelChecks(task),
    answer(task, wire, value: void) { },
  }],
  [8756086, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as GuardrailEffects<unknown>).holdText(task),
    answer(task, wire, value: void) { },
  }],
  [15720003, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as GuardrailEffects<unknown>).awaitChecks(task),
    answer(task, wire, value: void) { },
  }],
  [322818, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as GuardrailEffects<unknown>).checkReply(task),
    answer(task, wire, value: void) { },
  }],
  [9877428, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as GuardrailEffects<unknown>).checkToolResult(task, wire.number() === 0 ? undefined : { error: task.errorAt(wire.number()) }),
    answer(task, wire, value: void) { },
  }],
  [6503311, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as GuardrailEffects<unknown>).checkReportedResult(task),
    answer(task, wire, value: string | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value); } },
  }],
  [12089356, {
    perform: (task, wire) => (task as unknown as InspectionEffects).describeInspection(),
    answer(task, wire, value: Brief) { wire.putNumber(ErrandValues.indexOf(value.errand)); if (value.principal == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value.principal); } },
  }],
  [10189392, {
    perform: (task, wire) => (task as unknown as InspectionEffects).takeSubject(),
    answer(task, wire, value: Subject | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(CheckStageValues.indexOf(value.stage)); wire.putText(value.text); if (value.tool == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value.tool); } wire.putNumber(value.isNew ? 1 : 0); wire.putNumber(value.isError ? 1 : 0); wire.putNumber(value.isSuperseded ? 1 : 0); } },
  }],
  [3224283, {
    perform: (task, wire) => (task as unknown as InspectionEffects).takeStreamed(wire.number()),
    answer(task, wire, value: Streamed) { wire.putText(value.text); wire.putNumber(value.isLast ? 1 : 0); },
  }],
  [1709938, {
    perform: (task, wire) => (task as unknown as InspectionEffects).startCheck(wire.number(), wire.number(), wire.number(), CheckStageValues[wire.number()] as CheckStage, wire.text()),
    answer(task, wire, value: CheckAnswer | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.id); wire.putNumber(AnswerKindValues.indexOf(value.kind)); wire.putText(value.text); } },
  }],
  [1795477, {
    perform: (task, wire) => (task as unknown as InspectionEffects).awaitAnswer(),
    answer(task, wire, value: CheckAnswer) { wire.putNumber(value.id); wire.putNumber(AnswerKindValues.indexOf(value.kind)); wire.putText(value.text); },
  }],
  [10280376, {
    perform: (task, wire) => (task as unknown as InspectionEffects).replaceSubject(wire.number(), wire.text()),
    answer(task, wire, value: void) { },
  }],
  [12287487, {
    perform: (task, wire) => (task as unknown as InspectionEffects).blockSubject(wire.number(), wire.text(), wire.number() === 0 ? undefined : wire.number(), wire.number() === 0 ? undefined : wire.text()),
    answer(task, wire, value: void) { },
  }],
  [11135207, {
    perform: (task, wire) => (task as unknown as InspectionEffects).releaseText(wire.number(), wire.number(), wire.text(), wire.number()),
    answer(task, wire, value: void) { },
  }],
  [15590479, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as LimitEffects<unknown>).readLimit(task, LimitOptionValues[wire.number()] as LimitOption),
    answer(task, wire, value: number) { wire.putNumber(value); },
  }],
  [10607995, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as LoggingEffects<unknown>).log(task, wire.text()),
    answer(task, wire, value: void) { },
  }],
  [13921086, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as LoggingEffects<unknown>).conceal(task, wire.text()),
    answer(task, wire, value: string) { wire.putText(value); },
  }],
  [6101900, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as LoopGuardEffects<unknown>).readToolHistory(task),
    answer(task, wire, value: ToolHistory | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putJson(value); } },
  }],
  [9198817, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as LoopGuardEffects<unknown>).warnOfRepeats(task, JSON.parse(wire.text()) as Array<number>),
    answer(task, wire, value: void) { },
  }],
  [1021508, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as LoopGuardEffects<unknown>).endLoop(task, wire.text(), wire.number()),
    answer(task, wire, value: void) { },
  }],
  [1019480, {
    perform: (task, wire) => (task as unknown as ManualEffects).handOver(),
    answer(task, wire, value: Reply) { wire.putNumber(FinishReasonValues.indexOf(value.finish)); if (value.usage == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.usage.promptTokens); wire.putNumber(value.usage.completionTokens); wire.putNumber(value.usage.cacheReadTokens); wire.putNumber(value.usage.cacheWriteTokens); wire.putNumber(value.usage.cacheWriteHourTokens); wire.putNumber(value.usage.reasoningTokens); wire.putNumber(value.usage.estimated ? 1 : 0); } wire.putNumber(value.generatedTokens); wire.putNumber(value.cached ? 1 : 0); wire.putNumber(value.garbled ? 1 : 0); wire.putNumber(value.empty ? 1 : 0); },
  }],
  [11381365, {
    perform: (task, wire) => (task as unknown as ModelEffects).runWrapRequest(),
    answer(task, wire, value: Reply) { wire.putNumber(FinishReasonValues.indexOf(value.finish)); if (value.usage == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.usage.promptTokens); wire.putNumber(value.usage.completionTokens); wire.putNumber(value.usage.cacheReadTokens); wire.putNumber(value.usage.cacheWriteTokens); wire.putNumber(value.usage.cacheWriteHourTokens); wire.putNumber(value.usage.reasoningTokens); wire.putNumber(value.usage.estimated ? 1 : 0); } wire.putNumber(value.generatedTokens); wire.putNumber(value.cached ? 1 : 0); wire.putNumber(value.garbled ? 1 : 0); wire.putNumber(value.empty ? 1 : 0); },
  }],
  [1866148, {
    perform: (task, wire) => (task as unknown as ModelEffects).runWrapAttempt(wire.number(), wire.number()),
    answer(task, wire, value: Reply) { wire.putNumber(FinishReasonValues.indexOf(value.finish)); if (value.usage == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.usage.promptTokens); wire.putNumber(value.usage.completionTokens); wire.putNumber(value.usage.cacheReadTokens); wire.putNumber(value.usage.cacheWriteTokens); wire.putNumber(value.usage.cacheWriteHourTokens); wire.putNumber(value.usage.reasoningTokens); wire.putNumber(value.usage.estimated ? 1 : 0); } wire.putNumber(value.generatedTokens); wire.putNumber(value.cached ? 1 : 0); wire.putNumber(value.garbled ? 1 : 0); wire.putNumber(value.empty ? 1 : 0); },
  }],
  [4806073, {
    perform: (task, wire) => (task as unknown as ModelEffects).deliver(),
    answer(task, wire, value: void) { },
  }],
  [15690619, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as PoolEffects<unknown>).describePooledCall(task),
    answer(task, wire, value: PooledCall) { wire.putText(value.conversation); wire.putNumber(value.isBound ? 1 : 0); if (value.ownIndex == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.ownIndex); } },
  }],
  [9400806, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as PoolEffects<unknown>).listMembers(task),
    answer(task, wire, value: Array<ListedMember>) { wire.putJson(value); },
  }],
  [651626, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as PoolEffects<unknown>).enlistMember(task, wire.number() === 0 ? undefined : wire.number(), wire.number()),
    answer(task, wire, value: number) { wire.putNumber(value); },
  }],
  [10066071, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as PoolEffects<unknown>).dischargeMember(task, wire.number(), wire.number() === 0 ? undefined : { error: task.errorAt(wire.number()) }),
    answer(task, wire, value: number) { wire.putNumber(value); },
  }],
  [14644428, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as PoolEffects<unknown>).takeRateLimitHeaders(task),
    answer(task, wire, value: unknown | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putJson(value); } },
  }],
  [8408325, {
    perform: (task, wire) => (task as unknown as ProviderEffects).callProvider(wire.number()),
    answer(task, wire, value: Reply) { wire.putNumber(FinishReasonValues.indexOf(value.finish)); if (value.usage == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.usage.promptTokens); wire.putNumber(value.usage.completionTokens); wire.putNumber(value.usage.cacheReadTokens); wire.putNumber(value.usage.cacheWriteTokens); wire.putNumber(value.usage.cacheWriteHourTokens); wire.putNumber(value.usage.reasoningTokens); wire.putNumber(value.usage.estimated ? 1 : 0); } wire.putNumber(value.generatedTokens); wire.putNumber(value.cached ? 1 : 0); wire.putNumber(value.garbled ? 1 : 0); wire.putNumber(value.empty ? 1 : 0); },
  }],
  [6508445, {
    perform: (task, wire) => (task as unknown as ProviderEffects).takeResend(),
    answer(task, wire, value: boolean) { wire.putNumber(value ? 1 : 0); },
  }],
  [829387, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as RateLimitEffects<unknown>).onRateLimited(task, task.errorAt(wire.number())),
    answer(task, wire, value: void) { },
  }],
  [3043039, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as RedactionEffects<unknown>).redact(task),
    answer(task, wire, value: void) { },
  }],
  [1046655, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as RedactionEffects<unknown>).restore(task),
    answer(task, wire, value: void) { },
  }],
  [10493112, {
    perform: (task, wire) => (task as unknown as RequestEffects).runBeforeRequest(wire.number()),
    answer(task, wire, value: void) { },
  }],
  [1804214, {
    perform: (task, wire) => (task as unknown as RequestEffects).runAfterResponse(),
    answer(task, wire, value: void) { },
  }],
  [10239734, {
    perform: (task, wire) => (task as unknown as RequestEffects).getAnsweredModel(),
    answer(task, wire, value: string | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value); } },
  }],
  [7358203, {
    perform: (task, wire) => (task as unknown as RequestEffects).measureRequest(),
    answer(task, wire, value: RequestSize) { wire.putNumber(value.textTokens); wire.putNumber(value.attachments); wire.putNumber(value.maxReplyTokens); wire.putNumber(value.replyless ? 1 : 0); },
  }],
  [1471949, {
    perform: (task, wire) => (task as unknown as RequestEffects).describeProvider(wire.number()),
    answer(task, wire, value: Provider) { wire.putText(value.route); if (value.credential == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value.credential); } if (value.id == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value.id); } if (value.model == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value.model); } wire.putText(value.name); if (value.url == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value.url); } if (value.embeds == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.embeds ? 1 : 0); } },
  }],
  [6952510, {
    perform: (task, wire) => (task as unknown as RequestEffects).describeEnd(wire.number() === 0 ? undefined : { error: task.errorAt(wire.number()) }),
    answer(task, wire, value: Ending) { wire.putText(value.provider); if (value.model == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value.model); } if (value.requestId == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value.requestId); } if (value.firstChunkAt == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.firstChunkAt); } wire.putNumber(value.interrupted ? 1 : 0); if (value.inputs == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.inputs); } },
  }],
  [4802430, {
    perform: (task, wire) => (task as unknown as RequestEffects).runOnSettled(JSON.parse(wire.text()) as CallRecord, wire.number() === 0 ? undefined : { error: task.errorAt(wire.number()) }),
    answer(task, wire, value: void) { },
  }],
  [8426197, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as RetryEffects<unknown>).shouldRetry(task, task.errorAt(wire.number())),
    answer(task, wire, value: boolean) { wire.putNumber(value ? 1 : 0); },
  }],
  [5800411, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as RetryEffects<unknown>).onRetry(task, task.errorAt(wire.number()), wire.number(), wire.number()),
    answer(task, wire, value: void) { },
  }],
  [7135369, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as RetryEffects<unknown>).countRetries(task),
    answer(task, wire, value: number) { wire.putNumber(value); },
  }],
  [2944164, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as RetryEffects<unknown>).adviseRetry(task, wire.number()),
    answer(task, wire, value: void) { },
  }],
  [5038641, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ScopeEffects<unknown>).scopeKey(task),
    answer(task, wire, value: string | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value); } },
  }],
  [8709541, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as SpendEffects<unknown>).describeSpender(task),
    answer(task, wire, value: Spender) { wire.putText(value.principal); wire.putText(value.tags); },
  }],
  [15777967, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as SpendEffects<unknown>).scheduleSave(task, wire.number() !== 0),
    answer(task, wire, value: void) { },
  }],
  [2544760, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as SpendEffects<unknown>).warnUnpriced(task, wire.text()),
    answer(task, wire, value: void) { },
  }],
  [308574, {
    perform: (task, wire) => (task as unknown as TaskEffects).raise(wire.text()),
    answer(task, wire, value: void) { },
  }],
  [1442143, {
    perform: (task, wire) => (task as unknown as TaskEffects).answerCaller(wire.number() === 0 ? undefined : { error: task.errorAt(wire.number()) }),
    answer(task, wire, value: void) { },
  }],
  [941066, {
    perform: (task, wire) => (task as unknown as ToolEffects).runOnToolCall(),
    answer(task, wire, value: void) { },
  }],
  [789988, {
    perform: (task, wire) => (task as unknown as ToolEffects).runLayers(),
    answer(task, wire, value: boolean) { wire.putNumber(value ? 1 : 0); },
  }],
  [16500378, {
    perform: (task, wire) => (task as unknown as ToolEffects).runOnToolResult(),
    answer(task, wire, value: void) { },
  }],
  [14323058, {
    perform: (task, wire) => (task as unknown as ToolRunEffects).describeToolRun(),
    answer(task, wire, value: RunFacts) { wire.putText(value.name); wire.putNumber(RoleValues.indexOf(value.role)); if (value.principal == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value.principal); } wire.putNumber(value.hasLineage ? 1 : 0); },
  }],
  [12565329, {
    perform: (task, wire) => (task as unknown as ToolRunEffects).describeLineage(wire.number()),
    answer(task, wire, value: Lineage) { wire.putJson(value); },
  }],
  [10586122, {
    perform: (task, wire) => (task as unknown as ToolRunEffects).describeTraces(),
    answer(task, wire, value: Traces) { wire.putNumber(value.isApproved ? 1 : 0); wire.putNumber(value.hasSideOutput ? 1 : 0); wire.putNumber(value.hasUsedStreams ? 1 : 0); wire.putNumber(value.isRejected ? 1 : 0); wire.putNumber(value.isRunningBeneath ? 1 : 0); },
  }],
  [21523, {
    perform: (task, wire) => (task as unknown as ToolRunEffects).awaitTool(),
    answer(task, wire, value: void) { },
  }],
  [9589677, {
    perform: (task, wire) => (task as unknown as ToolRunEffects).outlastCaller(wire.number() === 0 ? undefined : { error: task.errorAt(wire.number()) }, wire.number()),
    answer(task, wire, value: void) { },
  }],
  [15038722, {
    perform: (task, wire) => (task as unknown as ToolRunEffects).writeArguments(),
    answer(task, wire, value: string | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value); } },
  }],
  [12931913, {
    perform: (task, wire) => (task as unknown as ToolRunEffects).runTool(),
    answer(task, wire, value: boolean) { wire.putNumber(value ? 1 : 0); },
  }],
  [1745343, {
    perform: (task, wire) => (task as unknown as ToolRunEffects).saveResult(),
    answer(task, wire, value: string | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value); } },
  }],
  [1704998, {
    perform: (task, wire) => (task as unknown as ToolRunEffects).loadResult(wire.text()),
    answer(task, wire, value: void) { },
  }],
  [3108903, {
    perform: (task, wire) => (task as unknown as ToolRunEffects).rejectRun({ kind: RejectionKindValues[wire.number()] as RejectionKind, message: wire.text() }),
    answer(task, wire, value: void) { },
  }],
  [4386818, {
    perform: (task, wire) => (task as unknown as ToolRunEffects).countInRun(wire.text(), wire.number()),
    answer(task, wire, value: RunCount) { wire.putJson(value); },
  }],
  [8212504, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ToolSearchEffects<unknown>).listTools(task),
    answer(task, wire, value: ToolListing | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putJson(value); } },
  }],
  [10566200, {
    perform: (task, wire) => (task.effectsAt(wire.number()) as ToolSearchEffects<unknown>).offerTools(task, JSON.parse(wire.text()) as ToolOffer),
    answer(task, wire, value: void) { },
  }],
  [4970909, {
    perform: (task, wire) => (task as unknown as VectorEffects).openBatch(),
    answer(task, wire, value: Batch | undefined) { if (value == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.count); wire.putText(value.route); wire.putText(value.variant); if (value.principal == null) wire.putNumber(0); else { wire.putNumber(1); wire.putText(value.principal); } } },
  }],
  [10764631, {
    perform: (task, wire) => (task as unknown as VectorEffects).getInput(wire.number()),
    answer(task, wire, value: Input) { wire.putText(value.text); if (value.tokens == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.tokens); } },
  }],
  [13478385, {
    perform: (task, wire) => (task as unknown as VectorEffects).loadVector(wire.number(), wire.text()),
    answer(task, wire, value: boolean) { wire.putNumber(value ? 1 : 0); },
  }],
  [1990016, {
    perform: (task, wire) => (task as unknown as VectorEffects).narrowBatch(JSON.parse(wire.text()) as Array<number>),
    answer(task, wire, value: void) { },
  }],
  [10710391, {
    perform: (task, wire) => (task as unknown as VectorEffects).saveVector(wire.number()),
    answer(task, wire, value: string) { wire.putText(value); },
  }],
  [15188915, {
    perform: (task, wire) => (task as unknown as VectorEffects).closeBatch(JSON.parse(wire.text()) as Array<number>),
    answer(task, wire, value: Reply) { wire.putNumber(FinishReasonValues.indexOf(value.finish)); if (value.usage == null) wire.putNumber(0); else { wire.putNumber(1); wire.putNumber(value.usage.promptTokens); wire.putNumber(value.usage.completionTokens); wire.putNumber(value.usage.cacheReadTokens); wire.putNumber(value.usage.cacheWriteTokens); wire.putNumber(value.usage.cacheWriteHourTokens); wire.putNumber(value.usage.reasoningTokens); wire.putNumber(value.usage.estimated ? 1 : 0); } wire.putNumber(value.generatedTokens); wire.putNumber(value.cached ? 1 : 0); wire.putNumber(value.garbled ? 1 : 0); wire.putNumber(value.empty ? 1 : 0); },
  }],
])
