-- A fixed window that ends on a zone's boundaries. Lua knows no zones, so the
-- caller sends four boundaries around its own time, and Redis's clock picks.
-- Beyond those, periods have their nominal length.
local MARKS = 1000

function calendar.boundary(l, t)
  if t < l.bound1 then
    return t + 1 + math.fmod(l.bound1 - t - 1, l.window)
  elseif t >= l.bound4 then
    return t - math.fmod(t - l.bound4, l.window) + l.window
  end
  return t < l.bound2 and l.bound2 or t < l.bound3 and l.bound3 or l.bound4
end

calendar.turn = fixed_window.turn
calendar.refund = fixed_window.refund

function calendar.spend(s, l, now, wait, cost)
  fixed_window.fill(s, l, now, wait, cost, calendar.boundary)
end

function calendar.draw(s, l, now, cost)
  calendar.spend(s, l, now, 0, cost)
  return true
end

function calendar.restore(s, l, now, cost, span)
  window.trim(s, now)
  local ends = calendar.boundary(l, now + span - math.floor(l.window / 2))
  if ends <= now then
    return false
  end
  local i, found, held = window.find(s, ends)
  window.insert(s, i, ends, cost, found == ends and held)
  return true
end

function calendar.void(s, _, now)
  local last = window.last_end(s)
  local at, till = 0, 0
  if s.till > now then
    at, till = s.at, s.till
  end
  if last <= now then
    return at, till
  end
  return (at + 1) % MARKS, math.max(till, last + 999 - (last + 999) % 1000)
end
