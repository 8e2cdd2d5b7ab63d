-- The part of apply for the verbs beyond Spend and Check. It returns whether s must
-- be saved, the verdict, whether the cost is spent, and the receipt.
return function(s, l, verb, cost, span, receipt, now, judge)
  local CHARGE, REFUND, CANCEL, RESET, STRIKE, BAN, UNBAN, RESTORE, PAUSE, DRAW, SHORTEN = 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
  local ALLOWED, REFUSED, MAX_USED, DRAW_SHARE = 1, 2, 8e15, 8
  local how = l.how
  if verb == CHARGE then
    if l.n > 0 and cost > 0 and s.used + cost <= MAX_USED then
      return true, ALLOWED, 1, how.spend(s, l, now, 0, cost, receipt, true)
    end
    return false, ALLOWED, 0, 0
  elseif verb == RESTORE then
    local fits = l.n > 0 and cost > 0 and span > 0 and s.used + cost <= MAX_USED
    local proof = fits and how.restore(s, l, now, cost, span) or 0
    return proof > 0, ALLOWED, proof > 0 and 1 or 0, proof
  elseif verb == DRAW then
    local verdict = judge(s, l, cost * DRAW_SHARE, 0, now)
    if how.draw and verdict == ALLOWED and cost > 0 then
      return true, verdict, 1, how.draw(s, l, now, cost, span, receipt)
    end
    return false, verdict, 0, 0
  elseif verb == REFUND or verb == CANCEL then
    local changed = l.n > 0 and how.refund(s, l, now, cost, receipt, verb == CANCEL)
    return changed, changed and ALLOWED or REFUSED, 0, 0
  elseif verb == SHORTEN then
    local changed = how.shorten ~= nil and l.n > 0 and how.shorten(s, l, now, cost, span, receipt)
    return changed, changed and ALLOWED or REFUSED, 0, 0
  elseif verb == RESET then
    local at, till = 0, 0
    if how.void then
      at, till = how.void(s, l, now)
    end
    s.used, s.at, s.till, s.log, s.heat, s.wide = 0, at, till, '', nil, nil
  elseif verb == STRIKE then
    use('ban').strike(s, l, now, span)
  elseif verb == BAN or verb == PAUSE then
    use('ban').extend(s, now, span, verb == PAUSE)
  elseif verb == UNBAN then
    s.ban = nil
  end
  return true, ALLOWED, 0, 0
end
