-- A budget: the arithmetic of `Account` in allowance.rs. An account is a string of four numbers, whose amounts include
-- what is reserved. Its reservations are a hash, by id.

local LAYOUT = '<xddddddddddddddd'
local ACCOUNT, RESERVATION = '<dddd', '<ddddd'
local CONTENDED = -1
-- Stands in for PERSIST, so that the script needs no right to it.
local CENTURY_MS = 100 * 365 * 86400000
local NEVER = -1
-- The largest amount that a reply can carry as an integer.
local MAX_AMOUNT = 2 ^ 63 - 1024

-- The accounts that this call has read, by their place in KEYS. Each is written back once.
local accounts = {}

local function account_at(key_at)
  local stored = not accounts[key_at] and redis.call('GET', KEYS[key_at])
  if stored then
    local period, expires_at, tokens, cost = struct.unpack(ACCOUNT, stored)
    if expires_at == NEVER or expires_at > now then
      accounts[key_at] = { period = period, expires_at = expires_at, tokens = tokens, cost = cost }
    end
  end
  return accounts[key_at]
end

local function plus(amount, change)
  return math.max(-MAX_AMOUNT, math.min(amount + change, MAX_AMOUNT))
end

local function add(account, tokens, cost)
  account.tokens, account.cost = plus(account.tokens, tokens), plus(account.cost, cost)
end

-- Ends the leases that have lapsed, and gives what was spent apart from the others.
local function spent_in(account)
  local fields, held_tokens, held_cost = redis.call('HGETALL', account.reservations), 0, 0
  local freed_tokens, freed_cost = 0, 0
  for at = 1, #fields, 2 do
    local tokens, cost, prompt_tokens, prompt_cost, lease_ends_at = struct.unpack(RESERVATION, fields[at + 1])
    if lease_ends_at <= now then
      redis.call('HDEL', account.reservations, fields[at])
      freed_tokens, freed_cost = freed_tokens + tokens - prompt_tokens, freed_cost + cost - prompt_cost
    else
      held_tokens, held_cost = held_tokens + tokens, held_cost + cost
    end
  end
  add(account, -freed_tokens, -freed_cost)
  return plus(account.tokens, -held_tokens), plus(account.cost, -held_cost)
end

-- When a period ends that began at `period`. The rest are `Allowance`'s `period_ms` and `calendar`.
local function end_of(period, period_ms, start, following, last)
  if start == NEVER then return period_ms == NEVER and NEVER or period + period_ms end
  return period < start and start or period < following and following or period < last and last or
    period + last - following
end

-- The account, if its period is running.
local function running(key_at, ...)
  local account = account_at(key_at)
  local ends_at = account and end_of(account.period, ...)
  return account and (ends_at == NEVER or ends_at > now) and account
end

local function open(key_at, reservations_at, ...)
  local account = running(key_at, ...)
  if not account then
    account = { period = now, tokens = 0, cost = 0 }
    accounts[key_at] = account
    redis.call('UNLINK', KEYS[reservations_at])
  end
  account.expires_at, account.reservations = end_of(account.period, ...), KEYS[reservations_at]
  return account
end

local function renews_in_ms(account)
  return account.expires_at == NEVER and NEVER or account.expires_at - now
end

local function reserve(key_at, reservations_at, period_ms, start, following, last, prompt_tokens, prompt_cost,
    needed_tokens, needed_cost, tokens, cost, max_tokens, max_cost, id)
  local account = open(key_at, reservations_at, period_ms, start, following, last)
  local function fits(taken_tokens, taken_cost)
    return plus(taken_tokens, needed_tokens) <= max_tokens and plus(taken_cost, needed_cost) <= max_cost
  end
  if not fits(account.tokens, account.cost) then
    local spent_tokens, spent_cost = spent_in(account)
    if not fits(spent_tokens, spent_cost) then
      return { spent_tokens, spent_cost, renews_in_ms(account) }
    end
    if not fits(account.tokens, account.cost) then return CONTENDED end
  end
  local reservation = struct.pack(RESERVATION, tokens, cost, prompt_tokens, prompt_cost, now + LEASE_MS)
  redis.call('HSET', account.reservations, integer(id), reservation)
  add(account, tokens, cost)
  return account.period
end

local function charge(key_at, reservations_at, id, period, prompt_tokens, prompt_cost, used_tokens, used_cost)
  local account = account_at(key_at)
  if not account or account.period ~= period then return end
  local reservation = redis.call('HGET', KEYS[reservations_at], integer(id))
  if reservation then
    local tokens, cost = struct.unpack(RESERVATION, reservation)
    redis.call('HDEL', KEYS[reservations_at], integer(id))
    add(account, used_tokens - tokens, used_cost - cost)
  else
    add(account, math.max(used_tokens - prompt_tokens, 0), math.max(used_cost - prompt_cost, 0))
  end
end

local function renew(reservations_at, id)
  local reservation = redis.call('HGET', KEYS[reservations_at], integer(id))
  if not reservation then return end
  local tokens, cost, prompt_tokens, prompt_cost = struct.unpack(RESERVATION, reservation)
  reservation = struct.pack(RESERVATION, tokens, cost, prompt_tokens, prompt_cost, now + LEASE_MS)
  redis.call('HSET', KEYS[reservations_at], integer(id), reservation)
end

local function adjust(key_at, reservations_at, period_ms, start, following, last, tokens, cost)
  if tokens == 0 and cost == 0 and not running(key_at, period_ms, start, following, last) then return end
  local account = open(key_at, reservations_at, period_ms, start, following, last)
  add(account, tokens, cost)
  local spent_tokens, spent_cost = spent_in(account)
  return { spent_tokens, spent_cost, renews_in_ms(account), account.period }
end

local operations = { reserve, charge, renew, adjust }

local function finish()
  for key_at, account in pairs(accounts) do
    local stored = struct.pack(ACCOUNT, account.period, account.expires_at, account.tokens, account.cost)
    if account.expires_at == NEVER then
      redis.call('SET', KEYS[key_at], stored)
    else
      redis.call('SET', KEYS[key_at], stored, 'PX', lifetime(account.expires_at))
    end
    if account.reservations then
      local until_time = account.expires_at == NEVER and now + CENTURY_MS or account.expires_at
      redis.call('PEXPIRE', account.reservations, lifetime(until_time))
    end
  end
end
