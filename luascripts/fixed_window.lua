-- Counts in a window that opens at the key's first request. The log's first
-- entry is that window; any others follow it and hold reservations.

function fixed_window.turn(s, l, now, cost)
  window.trim(s, now)
  local n, wait = #s.log / s.size, 0
  if n > 0 then
    local ends, count = window.entry(s, n)
    if count + cost > l.n then
      wait = ends - now
    elseif n > 1 then
      ends = window.entry(s, n - 1)
      wait = ends - now
    end
  end
  return window.reservable(s, wait, cost)
end

-- Charges the last window if the turn falls in it, or else opens one.
function fixed_window.fill(s, l, now, wait, cost, end_of)
  window.trim(s, now)
  local i, ends, held = #s.log / s.size, 0, nil
  if i > 0 then
    ends, held = window.entry(s, i)
  end
  if ends <= now + wait then
    ends = end_of(l, now + wait)
    i, held = i + 1, nil
  end
  window.insert(s, i, ends, cost, held)
end

function fixed_window.a_window_later(l, start)
  return start + l.window
end

function fixed_window.spend(s, l, now, wait, cost)
  fixed_window.fill(s, l, now, wait, cost, fixed_window.a_window_later)
end

function fixed_window.draw(s, l, now, cost)
  fixed_window.spend(s, l, now, 0, cost)
  return true
end

function fixed_window.restore(s, l, now, cost, span)
  window.trim(s, now)
  local ends, reach = now + span, l.window - math.min(math.floor(l.window / 2), 1000000)
  local i, found, held = window.find(s, ends - reach + 1)
  if found and found >= ends + reach then
    return false
  end
  window.insert(s, i, found or ends, cost, held)
  return true
end

function fixed_window.refund(s, _, now, cost, receipt)
  window.trim(s, now)
  local i, ends, held = window.find(s, receipt)
  -- A window's receipt differs after each reset of a calendar.
  if not ends or (ends <= s.till and ends - s.at or ends) ~= receipt then
    return false
  end
  cost = math.min(cost, held)
  s.used = s.used - cost
  window.put(s, i, i, ends, held - cost)
  for last = #s.log / s.size, 1, -1 do
    local _, count = window.entry(s, last)
    if count > 0 then
      break
    end
    window.remove(s, last)
  end
  return true
end
