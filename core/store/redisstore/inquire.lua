-- Returns the receipt KEYS[1], as luascripts/receipt.lua lays it out. If there is none, the call has
-- not run, and an empty receipt keeps it from running for ARGV[1] milliseconds.
local kept = redis.call('MGET', KEYS[1])[1]
if kept then
  return kept
end
redis.call('SET', KEYS[1], '', 'PX', ARGV[1])
return ''
