export { type FilesystemMiddleware, type FilesystemOptions, filesystem } from './filesystem.js'
export type { FileEntry, Listing } from './listing.js'
