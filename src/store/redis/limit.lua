-- A rate limit: the arithmetic of `Meter` in meter.rs, whose constants precede this script.
--
-- A meter is a hash. Its field `meter` holds the totals and the newest entry. Each older entry is a field named by
-- when it opened, and names the next, so an admission costs the same however full the window is.
-- A key's permits are a set sorted by expiry. The pauses are one hash for the whole limiter, by lane.

local LAYOUT = '<ddddddddddd'
local METER, ENTRY = '<dddddddddddd', '<dddd'
local PAUSES = KEYS[2]
local NO_LIMIT = -1
-- An answer is `8 * milliseconds + verdict`: the entry that counts the request, or the wait.
local ADMITTED, REQUESTS, TOKENS, PACING, CONCURRENCY, PAUSE = 0, 1, 2, 3, 4, 5

local call, pack, unpack, max, min = redis.call, struct.pack, struct.unpack, math.max, math.min
-- What this call has read, by place in KEYS or by lane. A meter is written back once.
local meters, in_flight, paused_until = {}, {}, {}

-- When an entry leaves, its requests and tokens, and when the next one opened.
local function entry_of(meter, opened_at)
  if opened_at == meter.opened_at then return meter.leaves_at, meter.new_requests, meter.new_tokens end
  local stored = call('HGET', meter.key, opened_at)
  if stored then return unpack(ENTRY, stored) end
end

local function forget(meter)
  if meter.length > 0 and meter.leaves_at <= now then
    if meter.length > 1 then call('UNLINK', meter.key) end
    meter.length, meter.requests, meter.tokens, meter.opened_at, meter.kept_until = 0, 0, 0, 0, 0
    meter.changed = true
  end
  while meter.length > 1 and meter.oldest_leaves_at <= now do
    local _, requests, tokens, following = entry_of(meter, meter.oldest)
    call('HDEL', meter.key, meter.oldest)
    meter.length, meter.requests, meter.tokens = meter.length - 1, meter.requests - requests, meter.tokens - tokens
    meter.oldest, meter.oldest_leaves_at = following, entry_of(meter, following)
    meter.changed = true
  end
end

local BLANK = string.rep('\0', struct.size(METER))

local function meter_at(key_at)
  local meter = meters[key_at]
  if meter then return meter end
  local key = KEYS[key_at]
  local length, requests, tokens, paced_at, paced_ns, kept_until, oldest, oldest_leaves_at, opened_at, leaves_at,
    new_requests, new_tokens = unpack(METER, call('HGET', key, 'meter') or BLANK)
  meter = {
    key = key, changed = false, length = length, requests = requests, tokens = tokens, kept_until = kept_until,
    oldest = oldest, oldest_leaves_at = oldest_leaves_at,
    opened_at = opened_at, leaves_at = leaves_at, new_requests = new_requests, new_tokens = new_tokens,
    -- How far pacing is ahead of now. Nanoseconds since the epoch would not fit a Lua number.
    paced_ns = paced_ns > 0 and max(0, paced_ns - (now - paced_at) * 1e6) or 0,
  }
  meters[key_at] = meter
  forget(meter)
  return meter
end

-- How long until `excess` requests, or tokens, have left the window.
local function wait_for(meter, excess, of_tokens)
  local opened_at = meter.length > 0 and meter.oldest
  while opened_at do
    local leaves_at, requests, tokens, following = entry_of(meter, opened_at)
    excess = excess - (of_tokens and tokens or requests)
    if excess <= 0 then return leaves_at - now end
    opened_at = following
  end
  return WINDOW_MS
end

local function count(meter, requests, tokens)
  local length = meter.length
  if length == 0 or now >= meter.opened_at + (length < EXACT_ENTRIES and 1 or GRAIN_MS) then
    if length == 0 then
      meter.oldest = now
    else
      call('HSET', meter.key, meter.opened_at, pack(ENTRY, meter.leaves_at, meter.new_requests, meter.new_tokens, now))
      if length == 1 then meter.oldest_leaves_at = meter.leaves_at end
    end
    meter.length, meter.opened_at, meter.leaves_at, meter.new_requests, meter.new_tokens = length + 1, now, 0, 0, 0
  end
  if meter.leaves_at < now + WINDOW_MS then meter.leaves_at = now + WINDOW_MS end
  meter.new_requests, meter.new_tokens = meter.new_requests + requests, meter.new_tokens + tokens
  meter.requests, meter.tokens = meter.requests + requests, meter.tokens + tokens
  meter.changed = true
end

local function give_back(meter, opened_at, requests, tokens)
  if meter.length == 0 then return end
  local leaves_at, held_requests, held_tokens, following = entry_of(meter, opened_at)
  if not leaves_at then return end
  requests, tokens = min(requests, held_requests), min(tokens, held_tokens)
  if following then
    call('HSET', meter.key, opened_at, pack(ENTRY, leaves_at, held_requests - requests, held_tokens - tokens, following))
  else
    meter.new_requests, meter.new_tokens = held_requests - requests, held_tokens - tokens
  end
  meter.requests, meter.tokens = meter.requests - requests, meter.tokens - tokens
  meter.changed = true
end

local function permits_held(permits_at)
  if not in_flight[permits_at] then
    call('ZREMRANGEBYSCORE', KEYS[permits_at], '-inf', now)
    in_flight[permits_at] = call('ZCARD', KEYS[permits_at])
  end
  return in_flight[permits_at]
end

local function renew(permits_at, permit)
  in_flight[permits_at] = permits_held(permits_at) + call('ZADD', KEYS[permits_at], now + LEASE_MS, integer(permit))
end

local function pause_end(lane)
  local time = paused_until[lane] or tonumber(call('HGET', PAUSES, lane)) or 0
  paused_until[lane] = time
  return time
end

local function pause(lane, for_ms)
  paused_until[lane] = max(pause_end(lane), now + for_ms)
  call('HSET', PAUSES, lane, integer(paused_until[lane]))
  call('PEXPIRE', PAUSES, lifetime(max(paused_until[lane], now + call('PTTL', PAUSES) - LINGER_MS)))
end

local function admit(key_at, permits_at, permit, tokens, spacing_ns, burst, lane, max_requests, max_tokens, max_concurrent)
  local pause_ms = pause_end(lane) - now
  if pause_ms > 0 then return 8 * pause_ms + PAUSE end

  local meter = meter_at(key_at)
  local excess_requests = max_requests == NO_LIMIT and 0 or meter.requests + 1 - max_requests
  local excess_tokens = max_tokens == NO_LIMIT and 0 or meter.tokens + tokens - max_tokens
  if excess_requests > 0 or excess_tokens > 0 then
    local requests_ms = excess_requests > 0 and wait_for(meter, excess_requests, false) or 0
    local tokens_ms = excess_tokens > 0 and wait_for(meter, excess_tokens, true) or 0
    return requests_ms > tokens_ms and 8 * requests_ms + REQUESTS or 8 * tokens_ms + TOKENS
  end
  if max_concurrent ~= NO_LIMIT and permits_held(permits_at) >= max_concurrent then return CONCURRENCY end
  if spacing_ns > 0 then
    local early_ns = meter.paced_ns - spacing_ns * (burst - 1)
    if early_ns > 0 then return 8 * math.ceil(early_ns / 1e6) + PACING end
    meter.paced_ns = meter.paced_ns + spacing_ns
  end

  count(meter, 1, tokens)
  if permits_at > 0 then renew(permits_at, permit) end
  return 8 * meter.opened_at + ADMITTED
end

-- `used` is negative for a request that was never sent.
local function settle(key_at, permits_at, permit, tokens, spacing_ns, opened_at, used)
  if permits_at > 0 then
    in_flight[permits_at] = permits_held(permits_at) - call('ZREM', KEYS[permits_at], integer(permit))
  end
  local meter = meter_at(key_at)
  if used < 0 then
    give_back(meter, opened_at, 1, tokens)
    meter.paced_ns, meter.changed = max(0, meter.paced_ns - spacing_ns), true
  elseif used > tokens then
    count(meter, 0, used - tokens)
  elseif used < tokens then
    give_back(meter, opened_at, 0, tokens - used)
  end
end

operations = { admit, settle, renew, pause }

local function finish()
  for _, meter in pairs(meters) do
    if meter.changed then
      local needed_until = max(meter.leaves_at, now + meter.paced_ns / 1e6)
      -- A busy meter's expiry is moved only when the time that it lingers is used up.
      local extend = needed_until > meter.kept_until
      if extend then meter.kept_until = needed_until + LINGER_MS - 1000 end
      call('HSET', meter.key, 'meter', pack(METER, meter.length, meter.requests, meter.tokens, now, meter.paced_ns,
        meter.kept_until, meter.oldest, meter.oldest_leaves_at, meter.opened_at, meter.leaves_at, meter.new_requests,
        meter.new_tokens))
      if extend then call('PEXPIRE', meter.key, lifetime(needed_until)) end
    end
  end
  for permits_at, held in pairs(in_flight) do
    if held > 0 then call('PEXPIRE', KEYS[permits_at], lifetime(now + LEASE_MS)) end
  end
end
