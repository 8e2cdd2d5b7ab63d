-- Admits everything and keeps nothing.
return {
  turn = function() return 0, 0 end,
  spend = function() return 0 end,
  restore = function() return 0 end,
  refund = function() return false end,
  usage = function(_, l) return 0, l.n, 0 end,
}
