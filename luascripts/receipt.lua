-- Lets a call run at most once, and keeps its reply for ten minutes in a receipt, which is a key that holds one of these:
--
--   the reply   The call has run. Each key's old value follows its length in four bytes, and then the time in digits.
--   '?'         The call has failed, and may have changed some keys.
--   ''          An inquiry came first, so the call must not run.
local LIFE, call = 10 * 60 * 1000, redis.pcall

return {
  -- Returns the script's reply if the call must not run.
  open = function(receipt)
    local kept = call('MGET', receipt)
    if kept.err then
      return use('refused')(kept, 'MGET')
    elseif kept[1] then
      return {}
    end
    local set = call('SET', receipt, '?', 'PX', LIFE)
    return set.err and use('refused')(set, 'SET')
  end,

  keep = function(receipt, reply, count, now)
    local parts = {}
    for k = 1, count do
      parts[k] = struct.pack('<I4', #(reply[k] or '')) .. (reply[k] or '')
    end
    call('SET', receipt, table.concat(parts) .. string.format('%d', now), 'PX', LIFE)
  end,
}
