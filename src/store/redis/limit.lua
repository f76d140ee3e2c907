-- Every operation of a rate limit. It follows meter.lua.
--
-- A key's permits are a set sorted by expiry, and so are its reserved tokens. Its line is a string of waiters.

local LAYOUT = '<xdddddddddddddd'
local RESERVATION, WAITER = '<dd', '<ddd'
local NO_LIMIT = -1

local function give_back(opened_at, requests, tokens)
  if length == 0 then return end
  local leaves_at, held_requests, held_tokens, following = entry_at(opened_at)
  if not leaves_at then return end
  requests, tokens = math.min(requests, held_requests), math.min(tokens, held_tokens)
  total_requests, total_tokens, changed = total_requests - requests, total_tokens - tokens, true
  if not following then
    newest_requests, newest_tokens = held_requests - requests, held_tokens - tokens
    return
  end
  local entry = pack(ENTRY, leaves_at, held_requests - requests, held_tokens - tokens, following)
  if opened_at == closed then closed_entry = entry else call('HSET', meter, pack(ENTRY_NAME, opened_at), entry) end
end

-- By their places in KEYS: the permits that this call has read, and the sets that it has reserved in.
local in_flight, reserved_in = {}, {}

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

local function pause(pause_at, for_ms)
  paused_until[pause_at] = max(pause_end(pause_at), now + for_ms)
  call('SET', KEYS[pause_at], integer(paused_until[pause_at]), 'PX', lifetime(paused_until[pause_at]))
end

local function reserved_tokens(reserved_at)
  local sum = 0
  for _, reservation in ipairs(call('ZRANGEBYSCORE', KEYS[reserved_at], integer(now + 1), '+inf')) do
    local _, tokens = unpack(RESERVATION, reservation)
    sum = sum + tokens
  end
  return sum
end

-- What keeps a request out of the open meter, and for how long, if `ahead` others go first.
local function refusal(tokens, ahead, permits_at, reserved_at, spacing_ns, burst, max_requests, max_tokens, max_calls)
  local excess_requests = max_requests == NO_LIMIT and 0 or total_requests + ahead + 1 - max_requests
  local excess_tokens = max_tokens == NO_LIMIT and 0 or total_tokens + tokens - max_tokens
  local requests_ms = excess_requests > 0 and wait_for(excess_requests, false) or 0
  local tokens_ms = excess_tokens > 0 and wait_for(excess_tokens, true) or 0
  if tokens_ms > 0 and tokens_ms >= requests_ms and excess_tokens > reserved_tokens(reserved_at) then
    return TOKENS, tokens_ms
  end
  if requests_ms > 0 then return REQUESTS, requests_ms end
  if max_calls ~= NO_LIMIT and permits_held(permits_at) + ahead >= max_calls then return CONCURRENCY, 0 end
  local early_ns = spacing_ns > 0 and paced_ns - spacing_ns * (burst - 1 - ahead) or 0
  if early_ns > 0 then return PACING, math.ceil(early_ns / 1e6) end
  if tokens_ms > 0 then return RESERVED, tokens_ms end
end

-- The same for a process that waits. It keeps its place in line if it is refused, and leaves the line if not.
local function refusal_in_line(line_key, waiter, tokens, ...)
  local stored = call('GET', line_key) or ''
  local line, place, tokens_ahead, kept_to, at = {}, nil, 0, 0, 1
  while at <= #stored do
    local id, its_tokens, leaves_at, following = unpack(WAITER, stored, at)
    if leaves_at > now and id == waiter then
      place = #line + 1
    elseif leaves_at > now then
      line[#line + 1], kept_to = string.sub(stored, at, following - 1), max(kept_to, leaves_at)
      if not place then tokens_ahead = tokens_ahead + its_tokens end
    end
    at = following
  end
  place = place or #line + 1

  local limit, wait_ms = refusal(tokens, 0, ...)
  if not limit and place > 1 and refusal(tokens + tokens_ahead, place - 1, ...) then limit, wait_ms = LINE, 0 end
  if limit then
    local leaves_at = now + ((limit == REQUESTS or limit == PACING) and wait_ms or 0) + GRACE_MS
    table.insert(line, place, pack(WAITER, waiter, tokens, leaves_at))
    kept_to = max(kept_to, leaves_at)
  end
  if #line > 0 then
    call('SET', line_key, table.concat(line), 'PX', lifetime(kept_to))
  elseif #stored > 0 then
    call('UNLINK', line_key)
  end
  return limit, wait_ms
end

local function admit(key_at, permits_at, reserved_at, permit, tokens, spacing_ns, burst, needed, pause_at, line_at,
    waiter, max_requests, max_tokens, max_calls)
  local pause_ms = pause_at > 0 and (paused_until[pause_at] or pause_end(pause_at)) - now or 0
  if pause_ms > 0 then return 8 * pause_ms + PAUSE end

  open(key_at)
  local limit, wait_ms
  if line_at > 0 then
    limit, wait_ms = refusal_in_line(KEYS[line_at], waiter, needed, permits_at, reserved_at, spacing_ns, burst,
      max_requests, max_tokens, max_calls)
  else
    limit, wait_ms = refusal(needed, 0, permits_at, reserved_at, spacing_ns, burst, max_requests, max_tokens, max_calls)
  end
  if limit then return 8 * wait_ms + limit end

  paced_ns = paced_ns + spacing_ns
  count(1, tokens)
  if permits_at > 0 then renew(permits_at, permit) end
  if reserved_at > 0 and tokens > 0 then
    call('ZADD', KEYS[reserved_at], integer(now + WINDOW_MS), pack(RESERVATION, permit, tokens))
    reserved_in[reserved_at] = true
  end
  return 8 * newest + ADMITTED
end

-- `used` is negative for a request that was never sent.
local function settle(key_at, permits_at, reserved_at, permit, tokens, spacing_ns, opened_at, used)
  if reserved_at > 0 then call('ZREM', KEYS[reserved_at], pack(RESERVATION, permit, tokens)) end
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

local function gauge(key_at, reserved_at)
  open(key_at)
  return { total_requests, max(total_tokens - reserved_tokens(reserved_at), 0), length > 0 and newest_leaves_at - now or 0 }
end

local operations = { admit, settle, renew, pause, gauge }

local function finish()
  save()
  for permits_at, held in pairs(in_flight) do
    if held > 0 then call('PEXPIRE', KEYS[permits_at], lifetime(now + LEASE_MS)) end
  end
  for reserved_at in pairs(reserved_in) do
    call('ZREMRANGEBYSCORE', KEYS[reserved_at], '-inf', integer(now))
    call('PEXPIRE', KEYS[reserved_at], lifetime(now + WINDOW_MS))
  end
end
