-- One op on one key. The verbs' numbers are those of strategy.Verb.
local SPEND, CHECK, CHARGE, REFUND, CANCEL, RESET, STRIKE = 0, 1, 2, 3, 4, 5, 6
local BAN, UNBAN, RESTORE, PAUSE, DRAW, SHORTEN = 7, 8, 9, 10, 11, 12
local MAX_USED, DRAW_SHARE = 8e15, 8

-- BARRED stands for Banned, Paused and Never, which only Go needs to tell apart.
local ALLOWED, REFUSED, BARRED = 1, 2, 3

-- Returns the verdict, and the wait if that is ALLOWED.
function apply.judge(s, l, cost, span, now)
  if cost > l.capacity or l.n == 0 or s.banned_till > now then
    return BARRED, 0
  end
  local wait, blocked = how.turn(s, l, now, cost)
  return (blocked or wait > span) and REFUSED or ALLOWED, wait
end

-- Does a Spend so many times over, as one sum if that fits. It charges only if commit is set.
function apply.spend(s, l, cost, span, receipt, now, times, commit)
  local together = times > 1
  while times > 0 do
    local count = together and times or 1
    local sum = cost * count
    local verdict, wait = apply.judge(s, l, sum, together and 0 or span, now)
    if verdict == ALLOWED then
      if commit and cost > 0 then
        how.spend(s, l, now, wait, sum, receipt)
        s.changed = true
      end
      times = times - count
    elseif together then
      together = false
    elseif verdict == REFUSED and l.ban_on_refusal then
      ban.strike(s, l, now, 0)
      s.changed, times = true, times - 1
    else
      times = 0 -- nothing has changed, so the rest fare alike
    end
  end
end

-- Does any verb beyond Spend and Check, and returns whether s must be saved.
function apply.amend(s, l, verb, cost, span, receipt, now)
  local fits = l.n > 0 and cost > 0 and s.used + cost <= MAX_USED
  if verb == CHARGE then
    if fits then
      how.renew(s, l, now, receipt)
      how.spend(s, l, now, 0, cost, receipt)
    end
    return fits
  elseif verb == RESTORE then
    if fits and span > 0 then
      return how.restore(s, l, now, cost, span)
    end
  elseif verb == DRAW then
    local verdict = apply.judge(s, l, cost * DRAW_SHARE, 0, now)
    if verdict == ALLOWED and cost > 0 then
      return how.draw(s, l, now, cost, span)
    end
  elseif verb == REFUND or verb == CANCEL then
    if l.n > 0 then
      return how.refund(s, l, now, cost, receipt, verb == CANCEL)
    end
  elseif verb == SHORTEN then
    if l.n > 0 then
      return how.shorten(s, l, now, cost, span, receipt)
    end
  elseif verb == RESET then
    local at, till = how.void(s, l, now)
    s.used, s.at, s.till, s.size, s.log, s.heat = 0, at or 0, till or 0, NARROW_SIZE, '', 0
    return true
  elseif verb == STRIKE then
    ban.strike(s, l, now, span)
    return true
  elseif verb == BAN or verb == PAUSE then
    ban.extend(s, now, span, verb == PAUSE)
    return true
  elseif verb == UNBAN then
    s.banned_till, s.forget, s.strikes, s.paused = 0, 0, 0, false
    return true
  end
  return false
end
