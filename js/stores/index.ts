export { type CustomStoreOptions, customStore } from './custom.js'
export { type RedisStoreOptions, redisStore } from './redis.js'
export { type SqliteStoreOptions, sqliteStore } from './sqlite.js'
export { memoryStore, type Store, type SwapOptions } from './store.js'
