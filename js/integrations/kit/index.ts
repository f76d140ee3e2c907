/** What the adapters share. Each of them is a translation on top of this, with no policy. */

export * from './arguments.js'
export * from './blocks.js'
export { complete, type Exchange, type Send, type Target } from './exchange.js'
export * from './hosted.js'
export * from './identity.js'
export * from './media.js'
export { type ReplyCodec, usageOf } from './reply.js'
export * from './request.js'
export * from './set-up.js'
export * from './stream.js'
export * from './tools.js'
