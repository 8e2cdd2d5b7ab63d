-- Holds up to n slots, each leased for the window and named by its receipt.

function concurrency.drop_lapsed(s, now)
  if s.size ~= WIDE_SIZE then -- a narrow log has no room for identities, so it is foreign
    s.log, s.size = '', WIDE_SIZE
  end
  window.trim(s, now)
  s.used = #s.log / WIDE_SIZE
end

function concurrency.turn(s, l, now)
  concurrency.drop_lapsed(s, now)
  return 0, s.used >= l.n
end

function concurrency.spend(s, l, now, _, _, receipt)
  local last = window.last_end(s)
  local n = #s.log / WIDE_SIZE
  window.put(s, n + 1, n, math.max(now + l.window, last), receipt)
  s.used = n + 1
end

-- A Charge does this before it spends.
function concurrency.renew(s, l, now, receipt)
  concurrency.refund(s, l, now, 0, receipt)
end

-- Searching the bytes is far quicker than decoding every entry. A match counts only where an identity lies.
function concurrency.refund(s, _, now, _, receipt)
  concurrency.drop_lapsed(s, now)
  local identity, at = pack('<I7', receipt), 0
  repeat
    at = string.find(s.log, identity, at + 1, true)
  until not at or at % WIDE_SIZE == 8
  if not at then
    return false
  end
  window.remove(s, (at + 6) / WIDE_SIZE)
  s.used = s.used - 1
  return true
end
