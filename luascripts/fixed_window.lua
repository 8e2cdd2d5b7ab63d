-- Counts in a window that opens at the key's first request. The log's first
-- entry is that window; any others follow it and hold reservations.
local window = use('window')
local length, entry, trim = window.length, window.entry, window.trim

-- Names the window that ends at ends. It differs after each reset of a calendar.
local function receipt_of(s, ends)
  return ends <= s.till and ends - s.at or ends
end

local function fill(s, l, now, wait, cost, end_of)
  trim(s, now)
  local ends = window.last_end(s)
  local open = ends > now + wait
  if not open then
    ends = end_of(l, now + wait)
  end
  window.add(s, ends, cost, open)
  return receipt_of(s, ends)
end

local function a_window_later(l, start)
  return start + l.window
end

local function last_count(s)
  local _, count = entry(s, length(s))
  return count
end

local how = {
  fill = fill, receipt_of = receipt_of,

  turn = function(s, l, now, cost)
    trim(s, now)
    local n, wait = length(s), 0
    if n > 0 and last_count(s) + cost > l.n then
      wait = entry(s, n) - now
    elseif n > 1 then
      wait = entry(s, n - 1) - now
    end
    return window.reservable(s, wait, cost)
  end,

  spend = function(s, l, now, wait, cost)
    return fill(s, l, now, wait, cost, a_window_later)
  end,

  usage = window.usage,
}

if amends then
  function how.draw(s, l, now, cost)
    return fill(s, l, now, 0, cost, a_window_later)
  end

  function how.restore(s, l, now, cost, span)
    trim(s, now)
    local ends, reach = now + span, l.window - math.min(math.floor(l.window / 2), 1000000)
    local i = window.find(s, ends - reach + 1)
    if i and entry(s, i) >= ends + reach then
      return 0
    end
    return window.insert(s, i or length(s) + 1, ends, cost, i)
  end

  function how.refund(s, _, now, cost, receipt)
    trim(s, now)
    local i = window.find(s, receipt)
    if not i or receipt_of(s, (entry(s, i))) ~= receipt then
      return false
    end
    window.take(s, i, cost)
    while length(s) > 0 and last_count(s) == 0 do
      window.splice(s, length(s), length(s))
    end
    return true
  end
end

return how
