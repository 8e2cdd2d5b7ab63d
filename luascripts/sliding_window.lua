-- Holds each charge for the window. Above a limit of SLICES, charges that end
-- in the same slice of the window end together, with the last.
local SLICES = 128

function sliding_window.together(l, a, b)
  if l.n <= SLICES then
    return a == b
  end
  local slice = l.window + SLICES - 1
  slice = (slice - slice % SLICES) / SLICES
  local start = a - math.fmod(a, slice)
  return start <= b and b < start + slice
end

function sliding_window.hold(s, l, ends, count)
  local i, after, held, before, earlier = window.find(s, ends)
  local full, joins = #s.log >= MAX_LOG * s.size, false
  if after then
    joins = sliding_window.together(l, ends, after)
  end
  if after and (full or joins) then
    ends = after
  elseif before then
    joins = sliding_window.together(l, before, ends)
    held = (full or joins) and earlier
    i = held and i - 1 or i
  else
    held = nil
  end
  window.insert(s, i, ends, count, held)
end

function sliding_window.turn(s, l, now, cost)
  window.trim(s, now)
  local over, wait, i = s.used + cost - l.n, 0, 1
  while over > 0 and i * s.size <= #s.log do
    local ends, count = window.entry(s, i)
    over, wait, i = over - count, ends - now, i + 1
  end
  return window.reservable(s, wait, cost)
end

function sliding_window.spend(s, l, now, wait, cost)
  window.trim(s, now)
  sliding_window.hold(s, l, now + wait + l.window, cost)
end

function sliding_window.draw(s, l, now, cost, span)
  sliding_window.spend(s, l, now, span, cost)
  return true
end

function sliding_window.shorten(s, l, now, cost, span, receipt)
  window.trim(s, now)
  local before = s.used
  local refunded = sliding_window.refund(s, l, now, cost, receipt)
  if refunded and receipt - span > now and before > s.used then
    sliding_window.hold(s, l, receipt - span, before - s.used)
  end
  return refunded
end

function sliding_window.restore(s, l, now, cost, span)
  window.trim(s, now)
  sliding_window.hold(s, l, now + span, cost)
  return true
end

function sliding_window.void(s, l, now)
  local last = window.last_end(s)
  if l.n <= SLICES or last <= now then
    return s.at, s.till
  end
  local at = now + l.window
  return at, at + 999 - (at + 999) % 1000
end

function sliding_window.refund(s, l, now, cost, receipt)
  window.trim(s, now)
  local i, ends, held = window.find(s, receipt)
  if receipt <= now or receipt < s.at or not ends then
    return false
  end
  local together = sliding_window.together(l, receipt, ends)
  if not together then
    return false
  end
  s.used = s.used - math.min(cost, held)
  if cost < held then
    window.put(s, i, i, ends, held - cost)
  else
    window.remove(s, i)
  end
  return true
end
