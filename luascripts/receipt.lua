-- Lets a call run at most once, and keeps its reply for ten minutes in a receipt, which is a key that holds one of these:
--
--   the reply   The call has run. Each key's old value follows its length in four bytes, and then the time in digits.
--   '?'         The call has failed, and may have changed some keys.
--   ''          An inquiry came first, so the call must not run.
local RECEIPT_LIFE = 600000

-- Returns the script's reply if the call must not run.
function receipts.open(key)
  local kept = call('MGET', key)
  if kept.err then
    return errors.refused(kept, 'MGET', false)
  elseif kept[1] then
    return {}
  end
  local set = call('SET', key, '?', 'PX', RECEIPT_LIFE)
  if set.err then
    return errors.refused(set, 'SET', false)
  end
end

function receipts.keep(key, reply, count, now)
  local parts = {}
  for k = 1, count do
    parts[k] = pack('<I4', #(reply[k] or '')) .. (reply[k] or '')
  end
  call('SET', key, table.concat(parts) .. string.format('%d', now), 'PX', RECEIPT_LIFE)
end
