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

-- Returns whether s must be saved. Go works out the decision from the key's old value.
local function apply(s, l, verb, cost, span, receipt, now, commit)
  local SPEND, CHECK, ALLOWED, REFUSED = 0, 1, 1, 2
  if verb > CHECK then
    return (use('amend')(s, l, verb, cost, span, receipt, now, judge))
  elseif verb == SPEND then
    local verdict, wait = judge(s, l, cost, span, now)
    if verdict == ALLOWED and commit and cost > 0 then
      l.how.spend(s, l, now, wait, cost, receipt, false)
      return true
    elseif verdict == REFUSED and l.ban_on_refusal then
      use('ban').strike(s, l, now, 0)
      return true
    end
  end
  return false
end
