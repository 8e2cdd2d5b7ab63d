-- Admits a cost while the level stays within capacity.
local bucket = use('bucket')

local how = {
  turn = function(s, l, now, cost)
    if s.used <= l.capacity - cost then -- it fits, however little has drained
      return 0, 0
    end
    local wait, MAX_USED = bucket.time_to(s, l, now, l.capacity - cost), 8e15
    return wait, s.used + cost > MAX_USED and wait or 0
  end,

  spend = function(s, l, now, _, cost)
    return bucket.set_level(s, l, now, bucket.level(s, l, now) + cost)
  end,

  usage = bucket.usage,
}

if amends then
  function how.draw(s, l, now, cost, span, longest)
    bucket.set_level(s, l, now, math.max(bucket.level(s, l, now), span * l.n / l.window) + cost)
    return now + span + bucket.drain_time(l, cost) - longest
  end

  function how.shorten(s, l, now, _, span, receipt)
    local level = bucket.level(s, l, now)
    local gap = level - (receipt - now) * l.n / l.window
    if level == 0 or gap >= 0.5 or -gap >= 0.5 + l.n / l.window then
      return false
    end
    bucket.set_level(s, l, now, math.min(level, math.max(receipt - span - now, 0) * l.n / l.window))
    return true
  end

  function how.restore(s, l, now, cost, span)
    return bucket.set_level(s, l, now, bucket.level(s, l, now) + math.min(cost, span * l.n / l.window))
  end

  function how.refund(s, l, now, cost, receipt, cancel)
    local owed = bucket.owed(s, l, now, receipt, cancel, cost)
    if owed == 0 then
      return false
    end
    bucket.set_level(s, l, now, bucket.level(s, l, now) - owed)
    return true
  end
end

return how
