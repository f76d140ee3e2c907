-- What every script may use, beside `now` and `LINGER_MS`.

-- Redis may write a large Lua number with an exponent, which its commands refuse.
local function integer(number)
  return string.format('%d', number)
end

-- The time to live of a key that is needed until `time`. A script never counts on a key having gone.
local function lifetime(time)
  return integer(math.max(time - now, 0) + LINGER_MS)
end
