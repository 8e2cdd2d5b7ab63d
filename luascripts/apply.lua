-- One op on one key. The numbers are those of strategy.Verb and strategy.Verdict.
local SPEND, CHECK, CHARGE, REFUND, CANCEL, RESET, STRIKE, BAN, UNBAN, RESTORE, PAUSE, DRAW =
  0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
local ALLOWED, REFUSED, BANNED, NEVER, PAUSED = 1, 2, 3, 4, 5
local MAX_USED, DRAW_SHARE = 8e15, 8

local function judge(s, l, cost, span, now)
  if l.n == 0 or cost > l.capacity then
    return NEVER, 0
  end
  local wait, blocked = l.how.turn(s, l, now, cost)
  local verdict = ALLOWED
  if wait > span then
    verdict = REFUSED
  elseif blocked > 0 then
    verdict, wait = REFUSED, blocked
  end
  if s.ban and s.ban.ends > now then
    return s.ban.paused and PAUSED or BANNED, math.max(wait, s.ban.ends - now)
  end
  return verdict, wait
end

-- Returns whether s must be saved, then the fields of a decision. A pause is a negative ban.
local function apply(s, l, verb, cost, span, receipt, now, commit)
  local how = l.how
  local changed, verdict, spent, wait, proof = true, ALLOWED, 0, 0, 0
  if verb <= CHECK then
    verdict, wait = judge(s, l, cost, span, now)
    if verb == SPEND and verdict == ALLOWED and commit and cost > 0 then
      spent, proof = 1, how.spend(s, l, now, wait, cost, receipt, false)
    elseif verb == SPEND and verdict == REFUSED and l.ban_on_refusal then
      use('ban').strike(s, l, now, 0)
      verdict, wait, proof = BANNED, math.max(wait, s.ban.ends - now), s.ban.ends
    else
      changed = false
    end
  elseif verb == CHARGE then
    changed = l.n > 0 and cost > 0 and s.used + cost <= MAX_USED
    if changed then
      spent, proof = 1, how.spend(s, l, now, 0, cost, receipt, true)
    end
  elseif verb == RESTORE then
    if l.n > 0 and cost > 0 and span > 0 and s.used + cost <= MAX_USED then
      proof = how.restore(s, l, now, cost, span)
    end
    changed = proof > 0
    spent = changed and 1 or 0
  elseif verb == DRAW then
    verdict = judge(s, l, cost * DRAW_SHARE, 0, now)
    changed = how.draw and verdict == ALLOWED and cost > 0
    if changed then
      spent, proof = 1, how.draw(s, l, now, cost, span, receipt)
    end
  elseif verb == REFUND or verb == CANCEL then
    changed = l.n > 0 and how.refund(s, l, now, cost, receipt, verb == CANCEL)
    if not changed then
      verdict = REFUSED
    end
  elseif verb == RESET then
    s.used, s.at, s.till, s.log, s.heat, s.wide = 0, 0, 0, '', nil, nil
  elseif verb == STRIKE then
    use('ban').strike(s, l, now, span)
  elseif verb == BAN or verb == PAUSE then
    use('ban').extend(s, now, span, verb == PAUSE)
  elseif verb == UNBAN then
    s.ban = nil
  end
  local used, remaining, reset, ban = 0, 0, 0, 0
  if l.n > 0 then
    used, remaining, reset = how.usage(s, l, now)
  end
  if s.ban and s.ban.ends > now then
    ban, remaining = s.ban.paused and now - s.ban.ends or s.ban.ends - now, 0
  end
  return changed, verdict, spent, used, remaining, wait, reset, ban, proof
end
