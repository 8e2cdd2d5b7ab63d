-- A fixed window that ends on a zone's boundaries. Lua knows no zones, so the
-- caller sends four boundaries around its own time, and Redis's clock picks.
-- Beyond those, periods have their nominal length.
local fixed_window, window = use('fixed_window'), use('window')

local function boundary(l, t)
  local bounds = l.bounds
  if t < bounds[1] then
    return t + 1 + math.fmod(bounds[1] - t - 1, l.window)
  end
  for i = 2, #bounds do
    if t < bounds[i] then
      return bounds[i]
    end
  end
  return t - math.fmod(t - bounds[#bounds], l.window) + l.window
end

local how = {
  turn = fixed_window.turn,

  spend = function(s, l, now, wait, cost)
    return fixed_window.fill(s, l, now, wait, cost, boundary)
  end,

  usage = fixed_window.usage,
}

if amends then
  function how.draw(s, l, now, cost)
    return fixed_window.fill(s, l, now, 0, cost, boundary)
  end

  function how.restore(s, l, now, cost, span)
    window.trim(s, now)
    local ends = boundary(l, now + span - math.floor(l.window / 2))
    if ends <= now then
      return 0
    end
    local i = window.find(s, ends)
    window.insert(s, i or window.length(s) + 1, ends, cost, i and window.entry(s, i) == ends)
    return fixed_window.receipt_of(s, ends)
  end

  function how.void(s, _, now)
    local MARKS, at, till, last = 1000, 0, 0, window.last_end(s)
    if s.till > now then
      at, till = s.at, s.till
    end
    if last <= now then
      return at, till
    end
    return (at + 1) % MARKS, math.max(till, last + 999 - (last + 999) % 1000)
  end

  how.refund = fixed_window.refund
end

return how
