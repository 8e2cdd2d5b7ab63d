-- A bucket in which a unit weighs 3 on a cold key and 1 on a warm one.

function warm_up.heat(s, l, now)
  if now >= s.till then
    return 0
  end
  local span = bucket.drain_time(l, s.used)
  return math.max(s.heat - math.max(now - s.at - span, 0), 0)
end

function warm_up.weigh(l, heat, cost)
  local half = l.warm_up / 2
  if heat >= half then
    return cost
  end
  local ends = math.min(heat + cost * l.window / l.n, half)
  local extra = (ends - heat) * (2 - (heat + ends) / half)
  return cost + extra * l.n / l.window
end

function warm_up.warm(s, l, now, cost, most)
  local heat = warm_up.heat(s, l, now)
  local level = bucket.level(s, l, now)
  local weight = warm_up.weigh(l, heat, cost)
  s.heat = math.min(heat + cost * l.window / l.n, l.warm_up)
  bucket.set_level(s, l, now, level + math.min(weight, most))
end

function warm_up.turn(s, l, now, cost)
  local heat = warm_up.heat(s, l, now)
  local slack = heat >= l.warm_up / 2 and l.slack or 0
  local wait = bucket.time_to(s, l, now, math.min(math.max(slack + 1 - cost, 0), l.slack))
  return wait, wait > 0 and s.used + cost > MAX_USED
end

function warm_up.spend(s, l, now, _, cost)
  warm_up.warm(s, l, now, cost, math.huge)
end

function warm_up.restore(s, l, now, cost, span)
  warm_up.warm(s, l, now, cost, span * l.n / l.window)
  return true
end

function warm_up.refund(s, l, now, cost, receipt, cancel)
  local heat = warm_up.heat(s, l, now)
  heat = math.max(heat - cost * l.window / l.n, 0)
  local level = bucket.level(s, l, now)
  local weight = warm_up.weigh(l, heat, cost)
  local owed = bucket.owed(l, now, level, receipt, cancel, weight)
  if owed == 0 then
    return false
  end
  s.heat = heat
  bucket.set_level(s, l, now, level - owed)
  return true
end
