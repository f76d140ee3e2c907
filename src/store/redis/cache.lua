-- A cache: a hash of the entries, and their keys sorted by last use and by expiry.
--
-- Four more keys tell whose each entry is. A holding is an owner, a use and an entry's key, as one text, so that an
-- owner's holdings sort together and by use. `HOLDINGS` has them by the entry's key. The ranks sort the owners by
-- entries and by bytes. An entry that was written without these keys has no holding.

local LAYOUT = '<xdddddd'
local ENTRIES, BY_USE, BY_EXPIRY, HOLDINGS, BY_OWNER, ENTRY_RANKS, BYTE_RANKS = unpack(KEYS, 2, 8)
-- The hash also holds `bytes` and `uses`.
local COUNTERS = 2
-- The most expired entries that one write removes.
local PURGE_ENTRIES = 2000
local KEY_LENGTH = 32

local function owner_of(holding)
  return string.sub(holding, 1, KEY_LENGTH)
end

local function forget_owners()
  redis.call('UNLINK', HOLDINGS, BY_OWNER, ENTRY_RANKS, BYTE_RANKS)
end

local function clear_all()
  redis.call('UNLINK', ENTRIES, BY_USE, BY_EXPIRY)
  forget_owners()
end

-- A server that is short of memory may have evicted one of the keys. Those that go with it are then of no use.
local function mend()
  local count = math.max(redis.call('HLEN', ENTRIES) - COUNTERS, 0)
  if count == 0 or redis.call('ZCARD', BY_USE) ~= count or redis.call('ZCARD', BY_EXPIRY) ~= count then
    return clear_all()
  end
  local held, owners = redis.call('HLEN', HOLDINGS), redis.call('ZCARD', ENTRY_RANKS)
  if redis.call('ZCARD', BY_OWNER) ~= held or redis.call('ZCARD', BYTE_RANKS) ~= owners or (held == 0) ~= (owners == 0) then
    forget_owners()
  end
end

local function hold(owner, use, key)
  local holding = string.format('%s%016d%s', owner, use, key)
  redis.call('HSET', HOLDINGS, key, holding)
  redis.call('ZADD', BY_OWNER, 0, holding)
end

local function weigh(owner, entries, bytes)
  if tonumber(redis.call('ZINCRBY', ENTRY_RANKS, entries, owner)) > 0 then
    redis.call('ZINCRBY', BYTE_RANKS, integer(bytes), owner)
  else
    redis.call('ZREM', ENTRY_RANKS, owner)
    redis.call('ZREM', BYTE_RANKS, owner)
  end
end

local function remove(key)
  local bytes, holding = redis.call('HSTRLEN', ENTRIES, key), redis.call('HGET', HOLDINGS, key)
  if redis.call('HDEL', ENTRIES, key) == 1 then redis.call('HINCRBY', ENTRIES, 'bytes', integer(-bytes)) end
  redis.call('ZREM', BY_USE, key)
  redis.call('ZREM', BY_EXPIRY, key)
  if holding then
    redis.call('HDEL', HOLDINGS, key)
    redis.call('ZREM', BY_OWNER, holding)
    weigh(owner_of(holding), -1, -bytes)
  end
end

-- An owner's keys, the least recently used first. A digit follows the owner in a holding, and ':' sorts after those.
local function keys_of(owner, count)
  local keys = redis.call('ZRANGEBYLEX', BY_OWNER, '(' .. owner, '(' .. owner .. ':', 'LIMIT', 0, count)
  for index, holding in ipairs(keys) do keys[index] = string.sub(holding, -KEY_LENGTH) end
  return keys
end

-- The rule of `CacheSpec` in mod.rs.
local function next_to_leave(ranks)
  local key = redis.call('ZRANGE', BY_USE, 0, 0)[1]
  local holding = redis.call('HGET', HOLDINGS, key)
  if not holding then return key end
  local largest, most = unpack(redis.call('ZRANGE', ranks, -1, -1, 'WITHSCORES'))
  if not largest or redis.call('ZSCORE', ranks, owner_of(holding)) == most then return key end
  local its_key = keys_of(largest, 1)[1]
  return its_key and redis.call('HEXISTS', HOLDINGS, its_key) == 1 and its_key or key
end

local function recall(key_at, ttl_ms)
  local key = ARGV[key_at]
  local expires_at = tonumber(redis.call('ZSCORE', BY_EXPIRY, key)) or 0
  if expires_at <= now or expires_at > now + ttl_ms then return end
  local value = redis.call('HGET', ENTRIES, key)
  if not value then return end
  local use, holding = redis.call('HINCRBY', ENTRIES, 'uses', 1), redis.call('HGET', HOLDINGS, key)
  redis.call('ZADD', BY_USE, 'XX', use, key)
  if holding and redis.call('ZSCORE', BY_OWNER, holding) then
    -- In this order, so that the set is never empty, which would lose its expiry.
    hold(owner_of(holding), use, key)
    redis.call('ZREM', BY_OWNER, holding)
  end
  return value
end

local function keep(key_at, value_at, ttl_ms, max_entries, max_bytes, owner_at)
  local key, value, owner = ARGV[key_at], ARGV[value_at], ARGV[owner_at]
  -- Redis refuses a script for want of memory only at its first write, so that has to be one that takes some.
  redis.call('HINCRBY', ENTRIES, 'uses', 0)
  mend()
  local use = redis.call('HINCRBY', ENTRIES, 'uses', 1)
  for _, expired in ipairs(redis.call('ZRANGEBYSCORE', BY_EXPIRY, '-inf', now, 'LIMIT', 0, PURGE_ENTRIES)) do
    remove(expired)
  end
  remove(key)
  redis.call('HINCRBY', ENTRIES, 'bytes', integer(#value))
  redis.call('HSET', ENTRIES, key, value)
  redis.call('ZADD', BY_USE, use, key)
  redis.call('ZADD', BY_EXPIRY, now + ttl_ms, key)
  hold(owner, use, key)
  weigh(owner, 1, #value)
  while redis.call('ZCARD', BY_USE) > max_entries do remove(next_to_leave(ENTRY_RANKS)) end
  while tonumber(redis.call('HGET', ENTRIES, 'bytes')) > max_bytes do remove(next_to_leave(BYTE_RANKS)) end

  local ttl = lifetime(tonumber(redis.call('ZRANGE', BY_EXPIRY, -1, -1, 'WITHSCORES')[2]) or now)
  for index = 2, 8 do redis.call('PEXPIRE', KEYS[index], ttl) end
end

local function clear(owner_at)
  if owner_at == 0 then return clear_all() end
  mend()
  for _, key in ipairs(keys_of(ARGV[owner_at], -1)) do remove(key) end
  if redis.call('HLEN', HOLDINGS) == redis.call('ZCARD', BY_USE) then return end
  for _, key in ipairs(redis.call('ZRANGE', BY_USE, 0, -1)) do
    if redis.call('HEXISTS', HOLDINGS, key) == 0 then remove(key) end
  end
end

local operations = { recall, keep, clear }

local function finish() end
