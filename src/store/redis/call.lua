-- Runs the operations of one call. It follows the clock and one of the other scripts, which defines `operations`,
-- `LAYOUT` (a byte that picks the operation, and then its arguments) and `finish`.
--
-- KEYS[1] is the caller's receipt. ARGV is the call's serial number, its deadline, the operations, and their texts.
-- The reply is the time, followed by the answers unless the call came too late.

local serial, deadline, packed = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]

-- A call that is sent again, because its connection broke, gets the answers that it had the first time.
local receipt = serial > 0 and redis.call('GET', KEYS[1])
if receipt then
  local last_serial, answers = cmsgpack.unpack(receipt)
  if last_serial == serial then return { now, answers } end
  if last_serial > serial then return { now } end
end
if now >= deadline then return { now } end

local answers, size, byte, unpack = {}, struct.size(LAYOUT), string.byte, struct.unpack
for index = 1, #packed / size do
  local at = (index - 1) * size + 1
  answers[index] = operations[byte(packed, at)](unpack(LAYOUT, packed, at)) or 0
end
finish()

if serial > 0 then redis.call('SET', KEYS[1], cmsgpack.pack(serial, answers), 'PX', lifetime(deadline)) end
return { now, answers }
