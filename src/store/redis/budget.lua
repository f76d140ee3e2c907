-- A budget: the arithmetic of `Account` in allowance.rs. An account is a string of four numbers.

local LAYOUT = '<xdddddd'
local ACCOUNT = '<dddd'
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
  return math.max(0, math.min(amount + change, MAX_AMOUNT))
end

local function spend(key_at, tokens, cost, max_tokens, max_cost, period_ms)
  local account = account_at(key_at)
    or { period = now, expires_at = period_ms == NEVER and NEVER or now + period_ms, tokens = 0, cost = 0 }
  accounts[key_at] = account
  tokens, cost = plus(account.tokens, tokens), plus(account.cost, cost)
  if tokens > max_tokens or cost > max_cost then
    return { account.tokens, account.cost, account.expires_at == NEVER and NEVER or account.expires_at - now }
  end
  account.tokens, account.cost = tokens, cost
  return account.period
end

local function correct(key_at, tokens, cost, period)
  local account = account_at(key_at)
  if account and account.period == period then
    account.tokens, account.cost = plus(account.tokens, tokens), plus(account.cost, cost)
  end
end

local operations = { spend, correct }

local function finish()
  for key_at, account in pairs(accounts) do
    local stored = struct.pack(ACCOUNT, account.period, account.expires_at, account.tokens, account.cost)
    if account.expires_at == NEVER then
      redis.call('SET', KEYS[key_at], stored)
    else
      redis.call('SET', KEYS[key_at], stored, 'PX', lifetime(account.expires_at))
    end
  end
end
