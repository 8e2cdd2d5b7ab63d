-- What the buckets share: a level that drains at n per window. The busiest
-- functions round with % and compare in line, as a call into math costs more.
-- 0.5 / l.window is the tolerance for rounding.
local MAX_SPAN = 316224e9 -- 3,660 days

function bucket.drain_time(l, amount)
  local span = (amount - 0.5 / l.window) * l.window / l.n
  if span <= 0 then
    return 0
  elseif span > MAX_SPAN then
    return MAX_SPAN
  end
  local part = span % 1
  return part > 0 and span - part + 1 or span
end

function bucket.level(s, l, now)
  local level = now >= s.till and 0 or now > s.at and s.used - (now - s.at) * l.n / l.window or s.used
  return level > 0 and level or 0
end

function bucket.set_level(s, l, now, level)
  s.used, s.at = level, s.at > now and s.at or now
  local span = bucket.drain_time(l, level)
  local fresh = s.at + span + (s.heat - s.heat % 1)
  s.till = fresh > now and fresh + 999 - (fresh + 999) % 1000 or 0
end

function bucket.time_to(s, l, now, target)
  local top = target + 0.5 / l.window
  local level = bucket.level(s, l, now)
  if level <= top then
    return 0
  end
  local span = bucket.drain_time(l, level - target)
  local wait, step = math.min(math.max(s.at - now, 0) + span, s.till - now), 1
  level = bucket.level(s, l, now + wait - 1)
  if wait > 1 and level <= top then
    return wait - 1
  end
  while true do
    level = bucket.level(s, l, now + wait)
    if level <= top then
      break
    end
    wait, step = wait + step, step * 2
  end
  return wait
end

-- Returns how much of amount a refund takes off the level.
function bucket.owed(l, now, level, receipt, cancel, amount)
  local left = math.max(receipt - now, 0) * l.n / l.window
  if cancel and level - left >= 0.5 then
    return 0
  end
  return math.min(amount, left, level)
end
