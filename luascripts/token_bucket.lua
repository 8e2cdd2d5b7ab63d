-- Admits a cost while the level stays within capacity.

function token_bucket.turn(s, l, now, cost)
  if s.used <= l.capacity - cost then -- it fits, however little has drained
    return 0, false
  end
  local wait = bucket.time_to(s, l, now, l.capacity - cost)
  return wait, wait > 0 and s.used + cost > MAX_USED
end

function token_bucket.spend(s, l, now, _, cost)
  local level = bucket.level(s, l, now)
  bucket.set_level(s, l, now, level + cost)
end

function token_bucket.draw(s, l, now, cost, span)
  local level = bucket.level(s, l, now)
  bucket.set_level(s, l, now, math.max(level, span * l.n / l.window) + cost)
  return true
end

function token_bucket.shorten(s, l, now, _, span, receipt)
  local level = bucket.level(s, l, now)
  local gap = level - (receipt - now) * l.n / l.window
  if level == 0 or gap >= 0.5 or -gap >= 0.5 + l.n / l.window then
    return false
  end
  bucket.set_level(s, l, now, math.min(level, math.max(receipt - span - now, 0) * l.n / l.window))
  return true
end

function token_bucket.restore(s, l, now, cost, span)
  token_bucket.spend(s, l, now, 0, math.min(cost, span * l.n / l.window))
  return true
end

function token_bucket.refund(s, l, now, cost, receipt, cancel)
  local level = bucket.level(s, l, now)
  local owed = bucket.owed(l, now, level, receipt, cancel, cost)
  if owed == 0 then
    return false
  end
  bucket.set_level(s, l, now, level - owed)
  return true
end
