-- A fixed window that ends on a zone's boundaries. Lua knows no zones, so the
-- caller sends four boundaries around its own time, and Redis's clock picks.
-- Beyond those, periods have their nominal length.
local fixed_window = use('fixed_window')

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

return {
  turn = fixed_window.turn,

  spend = function(s, l, now, wait, cost)
    return fixed_window.fill(s, l, now, wait, cost, boundary)
  end,

  refund = fixed_window.refund,
  usage = fixed_window.usage,
}
