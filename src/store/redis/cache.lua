-- A cache: a hash of the entries, and their keys sorted by last use and by expiry.

local LAYOUT = '<xddddd'
local ENTRIES, BY_USE, BY_EXPIRY = KEYS[2], KEYS[3], KEYS[4]
-- The hash also holds `bytes` and `uses`.
local COUNTERS = 2
-- The most expired entries that one write removes.
local PURGE_ENTRIES = 2000

local function clear()
  redis.call('UNLINK', ENTRIES, BY_USE, BY_EXPIRY)
end

local function remove(key)
  local bytes = redis.call('HSTRLEN', ENTRIES, key)
  if redis.call('HDEL', ENTRIES, key) == 1 then redis.call('HINCRBY', ENTRIES, 'bytes', integer(-bytes)) end
  redis.call('ZREM', BY_USE, key)
  redis.call('ZREM', BY_EXPIRY, key)
end

local function recall(key_at, ttl_ms)
  local key = ARGV[key_at]
  local expires_at = tonumber(redis.call('ZSCORE', BY_EXPIRY, key)) or 0
  if expires_at <= now or expires_at > now + ttl_ms then return end
  local value = redis.call('HGET', ENTRIES, key)
  if value then redis.call('ZADD', BY_USE, 'XX', redis.call('HINCRBY', ENTRIES, 'uses', 1), key) end
  return value
end

local function keep(key_at, value_at, ttl_ms, max_entries, max_bytes)
  local key, value = ARGV[key_at], ARGV[value_at]
  -- A server that is short of memory may have evicted one of the three keys. The others are then of no use.
  local count = math.max(redis.call('HLEN', ENTRIES) - COUNTERS, 0)
  if redis.call('ZCARD', BY_USE) ~= count or redis.call('ZCARD', BY_EXPIRY) ~= count then clear() end

  -- Redis refuses a script for want of memory only at its first write, so that has to be one that takes some.
  local use = redis.call('HINCRBY', ENTRIES, 'uses', 1)
  for _, expired in ipairs(redis.call('ZRANGEBYSCORE', BY_EXPIRY, '-inf', now, 'LIMIT', 0, PURGE_ENTRIES)) do
    remove(expired)
  end
  redis.call('HINCRBY', ENTRIES, 'bytes', integer(#value - redis.call('HSTRLEN', ENTRIES, key)))
  redis.call('HSET', ENTRIES, key, value)
  redis.call('ZADD', BY_USE, use, key)
  redis.call('ZADD', BY_EXPIRY, now + ttl_ms, key)
  while redis.call('ZCARD', BY_USE) > max_entries or tonumber(redis.call('HGET', ENTRIES, 'bytes')) > max_bytes do
    remove(redis.call('ZRANGE', BY_USE, 0, 0)[1])
  end

  local ttl = lifetime(tonumber(redis.call('ZRANGE', BY_EXPIRY, -1, -1, 'WITHSCORES')[2]) or now)
  for index = 2, 4 do redis.call('PEXPIRE', KEYS[index], ttl) end
end

local operations = { recall, keep, clear }

local function finish() end
