-- Admissions to a limit on requests alone. It follows meter.lua. Redis makes a script's functions anew for each call
-- and unpacks numbers slowly, so this costs it far less than limit.lua, which gives the same answers.

local LAYOUT = '<xddd'

local function admit(key_at, pause_at, max_requests)
  local pause_ms = pause_at > 0 and (paused_until[pause_at] or pause_end(pause_at)) - now or 0
  if pause_ms > 0 then return 8 * pause_ms + PAUSE end

  open(key_at)
  if total_requests >= max_requests then return 8 * wait_for(total_requests + 1 - max_requests, false) + REQUESTS end
  count(1, 0)
  return 8 * newest + ADMITTED
end

local operations, finish = { admit }, save
