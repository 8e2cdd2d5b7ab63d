-- A limit, as the script's input has it: LIMIT, and then MORE if its last field is 1.
local LIMIT, MORE = '<sdddB', '<ddddBdddd'

-- Sets l to the limit at a position in the input.
function limits.load(l, input, at)
  if at == l.at then
    return
  end
  local kind, n, span, capacity, more, pos = read(LIMIT, input, at)
  l.at, l.kind, l.n, l.window, l.capacity = at, kind, n, span, capacity
  l.ban, l.ban_max, l.ban_on_refusal = 0, 0, false
  if more == 1 then
    l.slack, l.warm_up, l.ban, l.ban_max, more, l.bound1, l.bound2, l.bound3, l.bound4 = read(MORE, input, pos)
    l.ban_on_refusal = more == 1
  end
end
