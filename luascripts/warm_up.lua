-- A bucket in which a unit weighs 3 on a cold key and 1 on a warm one.
local MAX_USED = 8e15
local bucket = use('bucket')
local min, max = math.min, math.max

local function heat(s, l, now)
  if now >= s.till then
    return 0
  end
  local idle = max(now - s.at - bucket.drain_time(l, s.used), 0)
  return max((s.heat or 0) - idle, 0)
end

local function intervals(l, cost)
  return cost * l.window / l.n
end

local function weigh(l, h, cost)
  local half = l.warm_up / 2
  if h >= half then
    return cost
  end
  local ends = min(h + intervals(l, cost), half)
  local extra = (ends - h) * (2 - (h + ends) / half)
  return cost + extra * l.n / l.window
end

local function warm_slack(s, l, now)
  return heat(s, l, now) >= l.warm_up / 2 and l.slack or 0
end

local function warm(s, l, now, cost, most)
  local h = heat(s, l, now)
  local level = bucket.level(s, l, now) + min(weigh(l, h, cost), most)
  s.heat = min(h + intervals(l, cost), l.warm_up)
  return bucket.set_level(s, l, now, level)
end

local how = {
  turn = function(s, l, now, cost)
    local wait = bucket.time_to(s, l, now, min(max(warm_slack(s, l, now) + 1 - cost, 0), l.slack))
    return wait, s.used + cost > MAX_USED and wait or 0
  end,

  spend = function(s, l, now, _, cost)
    return warm(s, l, now, cost, math.huge)
  end,

  usage = function(s, l, now)
    return bucket.usage(s, l, now, warm_slack(s, l, now) + 1)
  end,
}

if amends then
  function how.restore(s, l, now, cost, span)
    return warm(s, l, now, cost, span * l.n / l.window)
  end

  function how.refund(s, l, now, cost, receipt, cancel)
    local h = max(heat(s, l, now) - intervals(l, cost), 0)
    local owed = bucket.owed(s, l, now, receipt, cancel, weigh(l, h, cost))
    if owed == 0 then
      return false
    end
    s.heat = h
    bucket.set_level(s, l, now, bucket.level(s, l, now) - owed)
    return true
  end
end

return how
