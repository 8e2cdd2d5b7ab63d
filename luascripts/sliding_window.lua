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
  local n = length(s)
  local i, full, before, held = n, n >= window.max_log
  while i > 0 do
    before, held = entry(s, i)
    if before < ends then
      break
    end
    i = i - 1
  end
  s.used = s.used + count
  if i < n then
    local after, later = entry(s, i + 1)
    if full or together(l, ends, after) then
      window.splice(s, i + 1, i + 1, after, later + count)
      return ends
    end
  end
  if i > 0 and (full or together(l, before, ends)) then
    window.splice(s, i, i, ends, held + count)
  else
    window.splice(s, i + 1, i, ends, count)
  end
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

  function how.shorten(s, l, now, cost, span, receipt)
    trim(s, now)
    local before = s.used
    if not how.refund(s, l, now, cost, receipt) then
      return false
    end
    if receipt - span > now and before > s.used then
      hold(s, l, receipt - span, before - s.used)
    end
    return true
  end

  function how.restore(s, l, now, cost, span)
    trim(s, now)
    return hold(s, l, now + span, cost)
  end

  function how.void(s, l, now)
    if l.n <= SLICES or window.last_end(s) <= now then
      return s.at, s.till
    end
    local at = now + l.window
    return at, at + 999 - (at + 999) % 1000
  end

  function how.refund(s, l, now, cost, receipt)
    trim(s, now)
    local i = window.find(s, receipt)
    if receipt <= now or receipt < s.at or not i or not together(l, receipt, (entry(s, i))) then
      return false
    end
    if window.take(s, i, cost) == 0 then
      window.splice(s, i, i)
    end
    return true
  end
end

return how
