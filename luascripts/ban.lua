-- A key's record of bans.
local MAX_STRIKES = 50

function ban.extend(s, now, span, pause)
  s.paused = pause and (s.paused or s.banned_till <= now)
  s.banned_till = math.max(s.banned_till, now + span)
  s.forget = math.max(s.forget, now + span)
end

function ban.strike(s, l, now, span)
  if s.banned_till > now and not s.paused then
    ban.extend(s, now, span, false)
    return
  end
  if s.forget <= now then
    s.strikes = 0
  end
  span = span > 0 and span or math.min(l.ban * 2 ^ s.strikes, l.ban_max)
  s.banned_till, s.paused = math.max(s.banned_till, now + span), false
  s.forget = s.banned_till
  if l.ban_max > l.ban then
    s.forget = s.forget + math.max(l.ban_max, l.window)
  end
  s.strikes = math.min(s.strikes + 1, MAX_STRIKES)
end
