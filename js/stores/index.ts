export { type RedisStoreOptions, redisStore } from './redis.js'
export { type SqliteStoreOptions, sqliteStore } from './sqlite.js'
export { memoryStore, type Store } from './store.js'
