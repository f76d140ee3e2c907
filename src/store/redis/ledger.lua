-- A ledger's record: a hash of `revision`, `value` and `expires_at`.

local LAYOUT = '<xddd'
local RECORD = KEYS[2]

local function read()
  local revision, value, expires_at = unpack(redis.call('HMGET', RECORD, 'revision', 'value', 'expires_at'))
  if revision and tonumber(expires_at) > now then return { tonumber(revision), value } end
end

local function swap(revision, value_at, ttl_ms)
  if (read() or { 0 })[1] ~= revision then return 0 end
  local expires_at = now + ttl_ms
  redis.call('HSET', RECORD, 'revision', integer(revision + 1), 'value', ARGV[value_at], 'expires_at', integer(expires_at))
  redis.call('PEXPIRE', RECORD, lifetime(expires_at))
  return 1
end

local operations = { read, swap }

local function finish() end
