-- Reads KEYS, and writes them if each has the value that is expected of it.
--
-- ARGV   nothing, to read only; or for each key the expected value or '', the new value, and its expiry in milliseconds
-- reply  each key's old value, then the time in microseconds
local call = redis.call
local time = call('TIME')
local now = time[1] * 1000000 + time[2]
local reply, writes = call('MGET', unpack(KEYS)), #ARGV / 3
for k = 1, writes do
  if (reply[k] or '') ~= ARGV[3 * k - 2] then
    writes = 0
  end
end
for k = 1, writes do
  if ARGV[3 * k] * 1000 > now then
    call('SET', KEYS[k], ARGV[3 * k - 1])
    call('PEXPIREAT', KEYS[k], ARGV[3 * k])
  else
    call('DEL', KEYS[k])
  end
end
reply[#KEYS + 1] = now
return reply
