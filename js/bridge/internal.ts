import { createRequire } from 'node:module'

export { REJECTS } from '../tools/tool.js'
export { untilAborted } from './call.js'

/** The path of a peer dependency, for another process to load. It throws if the peer is not installed. */
export const resolvePeer = (name: string): string => createRequire(__filename).resolve(name)
