-- Holds each charge for the window. Above a limit of SLICES, charges that end
-- in the same slice of the window end together, with the last.
local SLICES = 128
local window = use('window')
local length, entry, trim = window.length, window.entry, window.trim

local function together(l, a, b)
  if l.n <= SLICES then
    return a == b
  end
  local slice = math.ceil(l.window / SLICES)
  return a - math.fmod(a, slice) == b - math.fmod(b, slice)
end

local function hold(s, l, ends, count)
  local last, n = window.last_end(s), length(s)
  ends = ends > last and ends or last
  window.add(s, ends, count, n >= window.max_log or n > 0 and together(l, last, ends))
  return ends
end

local how = {
  turn = function(s, l, now, cost)
    trim(s, now)
    local over, wait, i = s.used + cost - l.n, 0, 1
    while over > 0 and i <= length(s) do
      local ends, count = entry(s, i)
      over, wait, i = over - count, ends - now, i + 1
    end
    return window.reservable(s, wait, cost)
  end,

  spend = function(s, l, now, wait, cost)
    trim(s, now)
    return hold(s, l, now + wait + l.window, cost)
  end,

  usage = window.usage,
}

if amends then
  function how.draw(s, l, now, cost, span)
    return hold(s, l, now + span + l.window, cost)
  end

  function how.restore(s, l, now, cost, span)
    trim(s, now)
    local ends = now + span
    local i = window.find(s, ends)
    if not i then
      return hold(s, l, ends, cost)
    end
    return window.insert(s, i, ends, cost, length(s) >= window.max_log or together(l, ends, (entry(s, i))))
  end

  function how.refund(s, l, now, cost, receipt)
    trim(s, now)
    local i = window.find(s, receipt)
    if receipt <= now or not i or not together(l, receipt, (entry(s, i))) then
      return false
    end
    if window.take(s, i, cost) == 0 then
      window.splice(s, i, i)
    end
    return true
  end
end

return how
