-- What the buckets share: a level that drains at n per window. The busiest
-- functions round with % and compare in line, as a call into math costs more.
-- 0.5 / l.window is the tolerance for rounding.

local function drain_time(l, amount)
  local MAX_SPAN, window = 3660 * 24 * 3600 * 1000000, l.window
  local span = (amount - 0.5 / window) * window / l.n
  if span <= 0 then
    return 0
  elseif span > MAX_SPAN then
    return MAX_SPAN
  end
  local part = span % 1
  return part > 0 and span - part + 1 or span
end

local function level_at(s, l, now)
  if now >= s.till then
    return 0
  end
  local span = now - s.at
  local level = span > 0 and s.used - span * l.n / l.window or s.used
  return level > 0 and level or 0
end

local function set_level(s, l, now, level)
  local at, heat = s.at > now and s.at or now, s.heat
  local ends = at + drain_time(l, level)
  local fresh = heat and ends + (heat - heat % 1) or ends
  s.used, s.at, s.till = level, at, fresh > now and fresh + 999 - (fresh + 999) % 1000 or 0
  return ends
end

local function time_to(s, l, now, target)
  local top = target + 0.5 / l.window
  local level = level_at(s, l, now)
  if level <= top then
    return 0
  end
  local wait = math.min(math.max(s.at - now, 0) + drain_time(l, level - target), s.till - now)
  if wait > 1 and level_at(s, l, now + wait - 1) <= top then
    return wait - 1
  end
  local step = 1
  while level_at(s, l, now + wait) > top do
    wait, step = wait + step, step * 2
  end
  return wait
end

-- The bucket holds size, or else its capacity.
local function usage(s, l, now, size)
  local level = s.at == now and now < s.till and s.used or level_at(s, l, now)
  local used = level - 0.5 / l.window
  local part = used % 1
  used = used <= 0 and 0 or part > 0 and used - part + 1 or used
  local remaining, reset, life = (size or l.capacity) - used, drain_time(l, level), s.till - now
  remaining = remaining < 0 and 0 or remaining > l.capacity and l.capacity or remaining
  return used, remaining, life < 0 and 0 or life < reset and life or reset
end

local bucket = { level = level_at, set_level = set_level, time_to = time_to, usage = usage, drain_time = drain_time }

if amends then
  function bucket.owed(s, l, now, receipt, cancel, amount)
    local level, left = level_at(s, l, now), math.max(receipt - now, 0) * l.n / l.window
    if cancel and level - left >= 0.5 then
      return 0
    end
    return math.min(amount, left, level)
  end
end

return bucket
