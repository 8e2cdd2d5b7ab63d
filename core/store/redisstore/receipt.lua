-- Runs the counters' script, which is the function run, at most once, and keeps its reply in
-- the receipt: the call's last key. A receipt holds one of these:
--
--   the reply   The call has run.
--   '?'         The call has failed, and may have changed some keys.
--   ''          inquire.lua came first, so the call must not run.
local kept = redis.pcall('MGET', receipt)
if kept.err then
  return { err = kept.err .. ' [sluice: MGET]' }
elseif kept[1] then
  return kept[1]
end
local set = redis.pcall('SET', receipt, '?', 'PX', life)
if set.err then
  return { err = set.err .. ' [sluice: SET]' }
end
local reply = run()
if type(reply) == 'string' then
  redis.pcall('SET', receipt, reply, 'PX', life)
end
return reply
