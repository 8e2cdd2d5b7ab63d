-- One op on one key. The numbers are those of strategy.Verb and strategy.Verdict.

local function judge(s, l, cost, span, now)
  local ALLOWED, REFUSED, BANNED, NEVER, PAUSED = 1, 2, 3, 4, 5
  if cost > l.capacity or l.n == 0 then
    return NEVER, 0
  end
  local wait, blocked = l.how.turn(s, l, now, cost)
  local verdict, ban = ALLOWED, s.ban
  if wait > span then
    verdict = REFUSED
  elseif blocked > 0 then
    verdict, wait = REFUSED, blocked
  end
  if ban and ban.ends > now then
    return ban.paused and PAUSED or BANNED, math.max(wait, ban.ends - now)
  end
  return verdict, wait
end

-- Returns whether s must be saved, then the fields of a decision. A pause is a negative ban.
local function apply(s, l, verb, cost, span, receipt, now, commit)
  local SPEND, CHECK, ALLOWED, REFUSED, BANNED = 0, 1, 1, 2, 3
  local how, changed, spent, wait, proof, verdict = l.how, true, 0, 0, 0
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
  else
    changed, verdict, spent, proof = use('amend')(s, l, verb, cost, span, receipt, now, judge)
  end
  local used, remaining, reset, left, ban = 0, 0, 0, 0, s.ban
  if l.n > 0 then
    used, remaining, reset = how.usage(s, l, now)
  end
  if ban and ban.ends > now then
    left, remaining = ban.paused and now - ban.ends or ban.ends - now, 0
  end
  return changed, verdict, spent, used, remaining, wait, reset, left, proof
end
