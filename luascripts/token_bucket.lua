-- Admits a cost while the level stays within capacity.
local MAX_USED = 8e15
local bucket = use('bucket')
local level, set_level, time_to = bucket.level, bucket.set_level, bucket.time_to

return {
  turn = function(s, l, now, cost)
    if s.used <= l.capacity - cost then -- it fits, however little has drained
      return 0, 0
    end
    local wait = time_to(s, l, now, l.capacity - cost)
    return wait, s.used + cost > MAX_USED and wait or 0
  end,

  spend = function(s, l, now, _, cost)
    return set_level(s, l, now, level(s, l, now) + cost)
  end,

  draw = function(s, l, now, cost, span, longest)
    set_level(s, l, now, math.max(level(s, l, now), span * l.n / l.window) + cost)
    return now + span + bucket.drain_time(l, cost) - longest
  end,

  restore = function(s, l, now, cost, span)
    return set_level(s, l, now, level(s, l, now) + math.min(cost, span * l.n / l.window))
  end,

  refund = function(s, l, now, cost, receipt, cancel)
    local owed = bucket.owed(s, l, now, receipt, cancel, cost)
    if owed == 0 then
      return false
    end
    set_level(s, l, now, level(s, l, now) - owed)
    return true
  end,

  usage = bucket.usage,
}
