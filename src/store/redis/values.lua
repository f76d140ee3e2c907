-- Plain values: each a hash of `value` and `expires_at`. A text at 0 stands for a value that is absent.

local LAYOUT = '<xdddd'

local function get(key_at)
  local value, expires_at = unpack(redis.call('HMGET', KEYS[key_at], 'value', 'expires_at'))
  if value and tonumber(expires_at) > now then return value end
end

local function replace(key_at, expected_at, next_at, ttl_ms)
  if get(key_at) ~= ARGV[expected_at] then return 0 end
  if next_at == 0 then
    redis.call('UNLINK', KEYS[key_at])
  else
    redis.call('HSET', KEYS[key_at], 'value', ARGV[next_at], 'expires_at', integer(now + ttl_ms))
    redis.call('PEXPIRE', KEYS[key_at], lifetime(now + ttl_ms))
  end
  return 1
end

local operations = { get, replace }

local function finish() end
