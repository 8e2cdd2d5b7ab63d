-- Applies the batches of many requests, in order, each all or nothing. Every
-- key is read once and written at most once, and the clock is read once.
--
-- KEYS     the distinct keys, and then the call's receipt if it has one
-- ARGV[1]  COUNTS, then that many of LIMIT and of OP. A limit may have MORE after it.
--          An op names its key and its limit by position. The first op of a batch has
--          the batch's size. A lone spend also says how many requests in a row make it.
-- reply    each key's old value, then the time. Go works out the decisions from those.
-- error    the server's, then in brackets the command that it refused, as
--          [sluice: TIME] if nothing was written, or [sluice: DEL, partly run].
--
-- This follows state.lua and apply.lua, and uses their locals.
local COUNTS = '<HHBB' -- then the highest verb, and whether there is a receipt
local LIMIT, MORE = '<sdddB', '<ddddBdddd'
local OP, OP_SIZE = '<HHHBBdddH', 34
local CHECK, ALLOWED = 1, 1

local call, keys = redis.pcall, KEYS
local time = call('TIME')
if time.err then
  return use('refused')(time, 'TIME')
end
local now = time[1] * 1000000 + time[2]

-- Tables start at their usual size, because growing one copies it.
local input = ARGV[1]
local limit_count, op_count, last_verb, receipts, pos = read(COUNTS, input)
local count = #keys - receipts
amends = last_verb > CHECK
local refusal = receipts > 0 and use('receipt').open(keys[count + 1])
if refusal then
  return refusal
end
local limits = { false }
for i = 1, limit_count do
  local name, n, window, capacity, more
  name, n, window, capacity, more, pos = read(LIMIT, input, pos)
  if more == 0 then
    limits[i] = { how = use(name), n = n, window = window, capacity = capacity }
  else
    local slack, warm_up, ban, ban_max, ban_on_refusal, b1, b2, b3, b4
    slack, warm_up, ban, ban_max, ban_on_refusal, b1, b2, b3, b4, pos = read(MORE, input, pos)
    limits[i] = {
      how = use(name), n = n, window = window, capacity = capacity, slack = slack, warm_up = warm_up,
      ban = ban, ban_max = ban_max, ban_on_refusal = ban_on_refusal == 1, bounds = b1 > 0 and { b1, b2, b3, b4 },
    }
  end
end

-- MGET reads a key of another type as missing, and SET replaces it.
local reply = call('MGET', unpack(keys, 1, count))
if reply.err then
  return use('refused')(reply, 'MGET')
end
-- For each key, false if it is missing, then its old value, or true once it has changed.
local news, states = { unpack(reply) }, { false }
for k = 1, count do
  states[k] = decode(reply[k])
end

local commit = true
for _ = 1, op_count do
  local size, k, l, verb, _, cost, span, receipt, times = read(OP, input, pos)
  commit = commit or size > 0
  for i = 1, size > 1 and size or 0 do -- every op that can refuse the batch must allow it
    local _, k, l, verb, soft, cost, span = read(OP, input, pos + (i - 1) * OP_SIZE)
    if soft == 0 and verb <= CHECK and judge(states[k], limits[l], cost, span, now) ~= ALLOWED then
      commit = false
      break
    end
  end
  pos = pos + OP_SIZE
  local s, limit = states[k], limits[l]
  if times > 1 and judge(s, limit, cost * times, 0, now) == ALLOWED then
    cost, times = cost * times, 1
  end
  for _ = 1, times do
    news[k] = apply(s, limit, verb, cost, span, receipt, now, commit) or news[k]
  end
end

-- Out of memory, Redis refuses a script's first write unless that write frees
-- memory, and then allows the rest. So every SET comes first: all or none land.
local has_pxat, wrote, left, last, expiry = true, false, false
for k = 1, count do
  if news[k] == true then
    local value, at = encode(states[k])
    if at > now then
      if at ~= last then -- neighbours often expire together, and formatting is slow
        last, expiry = at, string.format('%d', at / 1000)
      end
      if has_pxat and not call('SET', keys[k], value, 'PXAT', expiry).err then
        news[k] = false
      else -- Redis 6.0 has no PXAT. Any other cause fails this SET too.
        local set = call('SET', keys[k], value)
        if set.err then
          return use('refused')(set, 'SET', wrote)
        end
        has_pxat = false
      end
      wrote = true
    end
  end
  left = left or news[k]
end

-- What is left is to be deleted, or may lack an expiry.
for k = 1, left and count or 0 do
  if news[k] then
    local command = news[k] == true and select(2, encode(states[k])) <= now and 'DEL' or 'PTTL'
    local done = call(command, keys[k])
    if done == -1 then
      local _, at = encode(states[k])
      command, done = 'PEXPIREAT', call('PEXPIREAT', keys[k], string.format('%d', at / 1000))
    end
    if type(done) == 'table' then
      return use('refused')(done, command, wrote)
    end
    wrote = wrote or command == 'DEL' and done > 0
  end
end

if receipts > 0 then
  use('receipt').keep(keys[count + 1], reply, count, now)
end
reply[count + 1] = now
return reply
