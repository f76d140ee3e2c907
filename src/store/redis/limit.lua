-- A rate limit: the arithmetic of `Meter` in meter.rs, whose constants precede this script.
--
-- A meter is a hash. Its field `meter` holds the totals and the newest entry. Each older entry is a field named by
-- when it opened, and names the next, so an admission costs the same however full the window is.
-- A key's permits are a set sorted by expiry. The pauses are one hash for the whole limiter, by lane.

local LAYOUT = '<xdddddddddd'
local METER, ENTRY, ENTRY_NAME = '<dddddddddddd', '<dddd', '<d'
local BLANK_METER = string.rep('\0', struct.size(METER))
local PAUSES = KEYS[2]
local NO_LIMIT = -1
-- An answer is `8 * milliseconds + verdict`: the entry that counts the request, or the wait.
local ADMITTED, REQUESTS, TOKENS, PACING, CONCURRENCY, PAUSE = 0, 1, 2, 3, 4, 5

local call, pack, unpack, max, min = redis.call, struct.pack, struct.unpack, math.max, math.min

-- The meter that is open, and its place in KEYS. A table for each meter would cost more than the arithmetic.
local meter, meter_at, changed
local length, total_requests, total_tokens, kept_until
local oldest, oldest_leaves_at
local newest, newest_leaves_at, newest_requests, newest_tokens
-- How far pacing is ahead of now. Nanoseconds since the epoch would not fit a Lua number.
local paced_ns
-- The entry that this call has closed, if any, which is written along with the totals.
local closed, closed_entry

-- When an entry leaves, its requests and tokens, and when the next one opened.
local function entry_at(opened_at)
  if opened_at == newest then return newest_leaves_at, newest_requests, newest_tokens end
  local stored = opened_at == closed and closed_entry or call('HGET', meter, pack(ENTRY_NAME, opened_at))
  if stored then return unpack(ENTRY, stored) end
end

local function forget()
  if newest_leaves_at <= now then
    if length > 1 then call('UNLINK', meter) end
    length, total_requests, total_tokens, newest, kept_until, changed = 0, 0, 0, 0, 0, true
  end
  while length > 1 and oldest_leaves_at <= now do
    local _, requests, tokens, following = entry_at(oldest)
    call('HDEL', meter, pack(ENTRY_NAME, oldest))
    length, total_requests, total_tokens, changed = length - 1, total_requests - requests, total_tokens - tokens, true
    oldest, oldest_leaves_at = following, entry_at(following)
  end
end

local function save()
  if not changed then return end
  local needed_until = paced_ns > 0 and max(newest_leaves_at, now + paced_ns / 1e6) or newest_leaves_at
  -- A busy meter's expiry is moved only when the time that it lingers is nearly used up.
  local extend = needed_until > kept_until
  if extend then kept_until = needed_until + LINGER_MS - 1000 end
  local totals = pack(METER, length, total_requests, total_tokens, now, paced_ns, kept_until, oldest, oldest_leaves_at,
    newest, newest_leaves_at, newest_requests, newest_tokens)
  if closed then
    call('HSET', meter, 'meter', totals, pack(ENTRY_NAME, closed), closed_entry)
  else
    call('HSET', meter, 'meter', totals)
  end
  if extend then call('PEXPIRE', meter, lifetime(needed_until)) end
end

local function open(key_at)
  if key_at == meter_at then return end
  save()
  meter, meter_at, changed, closed = KEYS[key_at], key_at, false, nil
  local saved_at
  length, total_requests, total_tokens, saved_at, paced_ns, kept_until, oldest, oldest_leaves_at,
    newest, newest_leaves_at, newest_requests, newest_tokens = unpack(METER, call('HGET', meter, 'meter') or BLANK_METER)
  if paced_ns > 0 then paced_ns = max(0, paced_ns - (now - saved_at) * 1e6) end
  if length > 0 then forget() end
end

-- How long until `excess` requests, or tokens, have left the window.
local function wait_for(excess, of_tokens)
  local opened_at = length > 0 and oldest
  while opened_at do
    local leaves_at, requests, tokens, following = entry_at(opened_at)
    excess = excess - (of_tokens and tokens or requests)
    if excess <= 0 then return leaves_at - now end
    opened_at = following
  end
  return WINDOW_MS
end

local function count(requests, tokens)
  if length == 0 or now >= newest + (length < EXACT_ENTRIES and 1 or GRAIN_MS) then
    if length == 0 then
      oldest = now
    else
      closed, closed_entry = newest, pack(ENTRY, newest_leaves_at, newest_requests, newest_tokens, now)
      if length == 1 then oldest_leaves_at = newest_leaves_at end
    end
    length, newest, newest_leaves_at, newest_requests, newest_tokens = length + 1, now, 0, 0, 0
  end
  if newest_leaves_at < now + WINDOW_MS then newest_leaves_at = now + WINDOW_MS end
  newest_requests, newest_tokens = newest_requests + requests, newest_tokens + tokens
  total_requests, total_tokens, changed = total_requests + requests, total_tokens + tokens, true
end

local function give_back(opened_at, requests, tokens)
  if length == 0 then return end
  local leaves_at, held_requests, held_tokens, following = entry_at(opened_at)
  if not leaves_at then return end
  requests, tokens = min(requests, held_requests), min(tokens, held_tokens)
  total_requests, total_tokens, changed = total_requests - requests, total_tokens - tokens, true
  if not following then
    newest_requests, newest_tokens = held_requests - requests, held_tokens - tokens
    return
  end
  local entry = pack(ENTRY, leaves_at, held_requests - requests, held_tokens - tokens, following)
  if opened_at == closed then closed_entry = entry else call('HSET', meter, pack(ENTRY_NAME, opened_at), entry) end
end

-- What this call has read: the number of permits by their place in KEYS, and the end of each lane's pause.
local in_flight, paused_until = {}, {}

local function permits_held(permits_at)
  if not in_flight[permits_at] then
    call('ZREMRANGEBYSCORE', KEYS[permits_at], '-inf', integer(now))
    in_flight[permits_at] = call('ZCARD', KEYS[permits_at])
  end
  return in_flight[permits_at]
end

local function renew(permits_at, permit)
  local held = permits_held(permits_at)
  in_flight[permits_at] = held + call('ZADD', KEYS[permits_at], integer(now + LEASE_MS), integer(permit))
end

local function pause_end(lane)
  paused_until[lane] = paused_until[lane] or tonumber(call('HGET', PAUSES, integer(lane))) or 0
  return paused_until[lane]
end

local function pause(lane, for_ms)
  paused_until[lane] = max(pause_end(lane), now + for_ms)
  call('HSET', PAUSES, integer(lane), integer(paused_until[lane]))
  call('PEXPIRE', PAUSES, lifetime(max(paused_until[lane], now + call('PTTL', PAUSES) - LINGER_MS)))
end

local function admit(key_at, permits_at, permit, tokens, spacing_ns, burst, lane, max_requests, max_tokens, max_calls)
  local pause_ms = (paused_until[lane] or pause_end(lane)) - now
  if pause_ms > 0 then return 8 * pause_ms + PAUSE end

  open(key_at)
  local excess_requests = max_requests == NO_LIMIT and 0 or total_requests + 1 - max_requests
  local excess_tokens = max_tokens == NO_LIMIT and 0 or total_tokens + tokens - max_tokens
  if excess_requests > 0 or excess_tokens > 0 then
    local requests_ms = excess_requests > 0 and wait_for(excess_requests, false) or 0
    local tokens_ms = excess_tokens > 0 and wait_for(excess_tokens, true) or 0
    return requests_ms > tokens_ms and 8 * requests_ms + REQUESTS or 8 * tokens_ms + TOKENS
  end
  if max_calls ~= NO_LIMIT and permits_held(permits_at) >= max_calls then return CONCURRENCY end
  if spacing_ns > 0 then
    local early_ns = paced_ns - spacing_ns * (burst - 1)
    if early_ns > 0 then return 8 * math.ceil(early_ns / 1e6) + PACING end
    paced_ns = paced_ns + spacing_ns
  end

  count(1, tokens)
  if permits_at > 0 then renew(permits_at, permit) end
  return 8 * newest + ADMITTED
end

-- `used` is negative for a request that was never sent.
local function settle(key_at, permits_at, permit, tokens, spacing_ns, opened_at, used)
  if permits_at > 0 then
    in_flight[permits_at] = permits_held(permits_at) - call('ZREM', KEYS[permits_at], integer(permit))
  end
  open(key_at)
  if used < 0 then
    give_back(opened_at, 1, tokens)
    paced_ns, changed = max(0, paced_ns - spacing_ns), true
  elseif used > tokens then
    count(0, used - tokens)
  elseif used < tokens then
    give_back(opened_at, 0, tokens - used)
  end
end

local operations = { admit, settle, renew, pause }

local function finish()
  save()
  for permits_at, held in pairs(in_flight) do
    if held > 0 then call('PEXPIRE', KEYS[permits_at], lifetime(now + LEASE_MS)) end
  end
end
