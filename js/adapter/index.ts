/** `hookline/adapter`: what an adapter for a framework is built on. It translates, and leaves every decision to the engine. */

import { mendRequest } from '../agent/history.js'
import { foundIn, SEARCH_TOOLS } from '../builtins/tool-search/searches.js'
import { copy, equalsCopy, isPlain, isPromiseLike, isRecord, sameItems } from '../data.js'
import { cacheMarkIn, MAX_MARKS } from '../driver/cache-marks.js'
import { redactNative } from '../driver/outgoing.js'
import { resendOf } from '../driver/resend.js'
import { numbersIn } from '../driver/saved-vector.js'
import { kindOf, messageOf } from '../errors.js'
import {
  aBoolean,
  aListOf,
  aName,
  anObject,
  aSignal,
  checkOptions,
  checkValue,
  oneOf,
  required,
  rule,
} from '../options.js'
import { checkPeers } from '../peers.js'
import { invalidReply, invalidRequest } from '../pipeline/shapes.js'
import { noteSideOutput } from '../tool-call/call-info.js'
import { checkTools } from '../tools/tool.js'
import { usageOf } from '../usage.js'
import { readArguments } from './arguments.js'
import {
  argumentsJson,
  callWith,
  detached,
  parseCall,
  parseOrKeep,
  readBlocks,
  refusalText,
  restOf,
  textOf,
  writeBlocks,
} from './blocks.js'
import { vendorActs, vendorRuns } from './hosted.js'
import { connectionOf, digest, objectId, publicUrl, withoutKeys } from './identity.js'
import { cacheControl, markedContent, markFields, takesCachePoint } from './marks.js'
import { mediaAt, mediaKind, urlOf } from './media.js'
import { finishReasonOf } from './outcome.js'
import {
  checkRequest,
  hostedTool,
  messageFrom,
  plainMessage,
  resultFrom,
  separatorOf,
  toolFrom,
  toolNamer,
  writeMessages,
  writeTools,
} from './request.js'
import { settingsOf } from './settings.js'
import { snapshot } from './snapshot.js'
import { executeOwn } from './tools.js'
import { markLast, traitsOf } from './traits.js'
import { anthropicUsage, CHAT_WORDS, openAiUsage, RESPONSES_WORDS, vendorUsage } from './usage.js'

export type { EmbeddingInput, Vector } from '../driver/embedding-request.js'
export type { Resend } from '../driver/resend.js'
export type { Rule } from '../options.js'
export { iterate, type Sink } from '../stream/channel.js'
export type { PersonsAnswer, Resuming, Ticket } from '../tool-call/approval/outside-loop.js'
export type { UsageCounts } from '../usage.js'
export { Adapter, type AdapterOptions } from './adapter.js'
export type { Body, Dialect, Piece, ReadBody } from './blocks.js'
export type { Embed, Embedded, EmbeddingExchange } from './embeddings.js'
export { type Exchange, NATIVE_MODEL, type Send, type Target, type Via } from './exchange.js'
export type { Pauses } from './pauses.js'
export type { ReplyCodec } from './reply.js'
export type { MessageWriter, Offer, Translated, TranslatedRequest } from './request.js'
export type { MessageForm, Snapshot } from './snapshot.js'
export type { Ending, EventWriter, Reading, Readings } from './stream.js'
export type { FrameworkTool, ToolEnd, ToolRequest, TurnEnd, TurnRequest } from './tools.js'
export type { UsageWords } from './usage.js'

/** Reads a framework's messages so that each remembers its original, and writes back only what has changed. */
export const Messages = {
  plain: plainMessage,
  from: messageFrom,
  result: resultFrom,
  write: writeMessages,
  snapshot,
  separatorOf,
  toolNamer,
  markLast,
  mend: mendRequest,
} as const

/** Between a framework's content blocks, and text, tool calls and parts. */
export const Blocks = {
  read: readBlocks,
  write: writeBlocks,
  detached,
  mediaAt,
  mediaKind,
  urlOf,
} as const

/** Reads and writes a framework's tools, and the calls to them. */
export const Tools = {
  from: toolFrom,
  hosted: hostedTool,
  write: writeTools,
  execute: executeOwn,
  keepFromCache: noteSideOutput,
  /** The name of `toolSearch`'s tool, and the names of a request's tools that are there because it found them. */
  SEARCH: SEARCH_TOOLS,
  found: foundIn,
  parseCall,
  callWith,
  readArguments,
  argumentsJson,
  refusalText,
} as const

/** What the vendors' own fields mean, and the last step before data goes to one. */
export const Vendor = {
  settingsOf,
  resendOf,
  redact: redactNative,
  usageOf,
  readUsage: vendorUsage,
  anthropicUsage,
  openAiUsage,
  CHAT_WORDS,
  RESPONSES_WORDS,
  finishReason: finishReasonOf,
  decodeVector: numbersIn,
  traitsOf,
  runsTool: vendorRuns,
  actsWithTool: vendorActs,
} as const

export type { CacheMark } from '../driver/cache-marks.js'

/** Reads and writes prompt-cache marks in the vendors' spellings. */
export const Marks = {
  MAX: MAX_MARKS,
  read: cacheMarkIn,
  cacheControl,
  fieldsFor: markFields,
  onContent: markedContent,
  takesCachePoint,
} as const

/** Tells models apart, for cache keys, limits and circuit breakers. */
export const Identity = {
  of: connectionOf,
  ofObject: objectId,
  publicUrl,
  withoutKeys,
  digest,
} as const

/** Checks what a user has given, with errors like hookline's own. */
export const Check = {
  options: checkOptions,
  value: checkValue,
  request: checkRequest,
  tools: checkTools,
  peers: checkPeers,
  invalidRequest,
  invalidReply,
  kindOf,
  rule,
  required,
  oneOf,
  aBoolean,
  aListOf,
  aName,
  anObject,
  aSignal,
} as const

/** Plain data, by the rules that hookline itself goes by. */
export const Data = {
  copy,
  equals: equalsCopy,
  sameItems,
  isRecord,
  isPlain,
  isPromiseLike,
  restOf,
  textOf,
  parseOrKeep,
  messageOf,
} as const
