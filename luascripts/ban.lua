-- A key's record of bans.
local MAX_STRIKES = 50

local function record(s)
  s.ban = s.ban or { ends = 0, forget = 0, strikes = 0 }
  return s.ban
end

local function extend(s, now, span, pause)
  local b = record(s)
  b.paused = pause and (b.paused or b.ends <= now)
  b.ends = math.max(b.ends, now + span)
  b.forget = math.max(b.forget, now + span)
end

local function strike(s, l, now, span)
  local b = record(s)
  if b.ends > now and not b.paused then
    return extend(s, now, span, false)
  end
  if b.forget <= now then
    b.strikes = 0
  end
  span = span > 0 and span or l.ban and math.min(l.ban * 2 ^ b.strikes, l.ban_max) or 0
  b.ends, b.paused = math.max(b.ends, now + span), false
  b.forget = b.ends
  if l.ban and l.ban_max > l.ban then
    b.forget = b.forget + math.max(l.ban_max, l.window)
  end
  b.strikes = math.min(b.strikes + 1, MAX_STRIKES)
end

return { strike = strike, extend = extend }
