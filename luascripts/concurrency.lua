-- Holds up to n slots, each leased for the window and named by its receipt.
local SLOT_RETRY = 1000000
local window = use('window')
local length = window.length

local function drop_lapsed(s, now)
  if not s.wide then -- a narrow log has no room for identities, so it is foreign
    s.log, s.wide = '', true
  end
  window.trim(s, now)
  s.used = length(s)
end

-- Returns the index of a slot, or nil. Searching the bytes is far quicker than
-- decoding every entry; a match counts only where an identity lies.
local function index(s, receipt)
  local identity, at = struct.pack('<I7', receipt), 0
  repeat
    at = string.find(s.log, identity, at + 1, true)
  until not at or at % 14 == 8
  return at and (at + 6) / 14
end

local function refund(s, _, now, _, receipt)
  drop_lapsed(s, now)
  local i = index(s, receipt)
  if not i then
    return false
  end
  window.splice(s, i, i)
  s.used = length(s)
  return true
end

return {
  turn = function(s, l, now)
    drop_lapsed(s, now)
    if length(s) >= l.n then
      return SLOT_RETRY, SLOT_RETRY
    end
    return 0, 0
  end,

  spend = function(s, l, now, _, cost, receipt, renew)
    if renew then
      refund(s, l, now, cost, receipt)
    end
    window.add(s, math.max(now + l.window, window.last_end(s)), receipt, false)
    s.used = length(s)
    return receipt
  end,

  restore = function() return 0 end,
  refund = refund,

  usage = function(s, l, now)
    drop_lapsed(s, now)
    return window.usage(s, l, now)
  end,
}
