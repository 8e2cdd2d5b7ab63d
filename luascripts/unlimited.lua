-- Admits everything and keeps nothing.

function unlimited.turn()
  return 0, false
end
