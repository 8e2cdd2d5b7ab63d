-- Applies the batches of many requests, in order, each all or nothing. Every
-- key is read once and written at most once, and the clock is read once.
--
-- KEYS     the distinct keys, and then the call's receipt if it has one
-- ARGV[1]  COUNTS, then the ops, then their limits as limit.lua gives them.
--          An op names its key by its place in KEYS, and its limit by its position here.
--          The first op of a batch has the batch's size, and the last op on a key says so.
--          A lone spend also says how many requests in a row make it.
-- reply    each key's old value, then the time. Go works out the decisions from those.
-- error    the server's, then in brackets the command that it refused, as
--          [sluice: TIME] if nothing was written, or [sluice: DEL, partly run].
local COUNTS, FIRST_OP = '<HH', 5 -- of keys and of ops
local OP, OP_SIZE = '<HHI4BBBdddH', 37 -- batch, key, limit, verb, soft, last, cost, span, receipt, times

local call, pack, read = redis.pcall, struct.pack, struct.unpack
local s, l = {}, {}

local time = call('TIME')
if time.err then
  return errors.refused(time, 'TIME', false)
end
local now = time[1] * 1000000 + time[2]

local keys, input = KEYS, ARGV[1]
local count, ops = read(COUNTS, input)
local receipt_key = keys[count + 1]
if receipt_key then
  local refusal = receipts.open(receipt_key)
  if refusal then
    return refusal
  end
end

-- MGET reads a key of another type as missing, and SET replaces it.
local reply = call('MGET', unpack(keys, 1, count))
if reply.err then
  return errors.refused(reply, 'MGET', false)
end

-- Both tables are made when they are first needed. For each key, copies has the state between
-- its ops, and left has true if it is to be deleted, or else the expiry that it may lack.
local copies, left
local commit, has_pxat, wrote = true, true, false
local formatted, expiry
for pos = FIRST_OP, ops * OP_SIZE, OP_SIZE do
  local size, k, limit, verb, _, last, cost, span, receipt, times = read(OP, input, pos)
  commit = commit or size > 0
  if size > 1 then -- every op that can refuse the batch must allow it
    copies = copies or {}
    for other = pos, pos + (size - 1) * OP_SIZE, OP_SIZE do
      local _, k, limit, verb, soft, _, cost, span = read(OP, input, other)
      if soft == 0 and verb <= CHECK then
        limits.load(l, input, limit)
        state.load(s, copies[k], reply[k])
        local verdict = apply.judge(s, l, cost, span, now)
        if not copies[k] then
          copies[k] = state.copy(s)
        end
        if verdict ~= ALLOWED then
          commit = false
          break
        end
      end
    end
  end

  limits.load(l, input, limit)
  state.load(s, copies and copies[k], reply[k])
  if verb == SPEND then
    apply.spend(s, l, cost, span, receipt, now, times, commit)
  elseif verb ~= CHECK then
    local changed = apply.amend(s, l, verb, cost, span, receipt, now)
    s.changed = s.changed or changed or false
  end

  if last == 0 then
    copies = copies or {}
    copies[k] = state.copy(s)
  elseif s.changed or reply[k] then
    local at = state.expires(s)
    local todo = s.changed and at <= now or at
    -- Out of memory, Redis refuses a script's first write unless that write frees
    -- memory, and then allows the rest. So every SET comes first: all or none land.
    if s.changed and at > now then
      local value = state.encode(s)
      if at ~= formatted then -- neighbours often expire together, and formatting is slow
        formatted, expiry = at, string.format('%d', at / 1000)
      end
      if has_pxat and not call('SET', keys[k], value, 'PXAT', expiry).err then
        todo = false
      else -- Redis 6.0 has no PXAT. Any other cause fails this SET too.
        local set = call('SET', keys[k], value)
        if set.err then
          return errors.refused(set, 'SET', wrote)
        end
        has_pxat = false
      end
      wrote = true
    end
    if todo then
      left = left or {}
      left[k] = todo
    end
  end
end

for k = 1, left and count or 0 do
  if left[k] then
    local command = left[k] == true and 'DEL' or 'PTTL'
    local done = call(command, keys[k])
    if done == -1 then
      command, done = 'PEXPIREAT', call('PEXPIREAT', keys[k], string.format('%d', left[k] / 1000))
    end
    if type(done) == 'table' then
      return errors.refused(done, command, wrote)
    end
    wrote = wrote or command == 'DEL' and done > 0
  end
end

if receipt_key then
  receipts.keep(receipt_key, reply, count, now)
end
reply[count + 1] = now
return reply
