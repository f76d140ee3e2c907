-- What both scripts of a rate limit share: the arithmetic of `Meter` in meter.rs, whose constants precede this.
--
-- A meter is a hash. Its field `meter` holds the totals and the newest entry. Each older entry is a field named by
-- when it opened, and names the next, so an admission costs the same however full the window is.
-- A provider's pause is the time at which it ends.

local METER, ENTRY, ENTRY_NAME = '<dddddddddddd', '<dddd', '<d'
-- A smaller step back of the clock, as after a failover, is waited out.
local MAX_SKEW_MS = 5000
-- An answer is `8 * milliseconds + verdict`: the entry that counts the request, or the wait.
local ADMITTED, REQUESTS, TOKENS, PACING, CONCURRENCY, PAUSE, RESERVED, LINE = 0, 1, 2, 3, 4, 5, 6, 7

local call, pack, unpack, max = redis.call, struct.pack, struct.unpack, math.max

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
    newest, newest_leaves_at, newest_requests, newest_tokens =
    unpack(METER, call('HGET', meter, 'meter') or string.rep('\0', struct.size(METER)))
  if saved_at > now + MAX_SKEW_MS then
    -- The server's clock has stepped back. All that the window holds counts from now, so that it leaves in a minute.
    call('UNLINK', meter)
    length, oldest, newest, newest_leaves_at, kept_until, changed = 1, now, now, now + WINDOW_MS, 0, true
    newest_requests, newest_tokens = total_requests, total_tokens
  elseif paced_ns > 0 then
    paced_ns = max(0, paced_ns - (now - saved_at) * 1e6)
  end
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

-- The ends of the pauses that this call has read, by their places in KEYS.
local paused_until = {}

local function pause_end(pause_at)
  paused_until[pause_at] = paused_until[pause_at] or tonumber(call('GET', KEYS[pause_at])) or 0
  return paused_until[pause_at]
end
