-- Applies the batches of many requests, in order, each all or nothing. Every
-- key is read once and written at most once, and the clock is read once.
--
-- KEYS     the distinct keys
-- ARGV[1]  COUNTS, then that many of LIMIT and of OP. An op names its key and
--          its limit by position. The first op of a batch has the batch's size.
-- reply    the time as a double, then a DECISION for each op
local COUNTS = '<HH'
local LIMIT = '<sdddddddBdddd'
local OP, OP_SIZE = '<HHHBBddd', 32
local DECISION = '<BBdddddd'
local CHECK, ALLOWED = 1, 1

local pack, read, call = struct.pack, struct.unpack, redis.call
local state, apply = use('state'), use('apply')
local judge, apply_op = apply.judge, apply.apply

local time = call('TIME')
local now = time[1] * 1000000 + time[2]

local input = ARGV[1]
local limit_count, op_count, pos = read(COUNTS, input)
local limits = {}
for i = 1, limit_count do
  local name, n, window, capacity, slack, warm_up, ban, ban_max, ban_on_refusal, b1, b2, b3, b4
  name, n, window, capacity, slack, warm_up, ban, ban_max, ban_on_refusal, b1, b2, b3, b4, pos = read(LIMIT, input, pos)
  limits[i] = {
    how = use(name), n = n, window = window, capacity = capacity, slack = slack, warm_up = warm_up,
    ban = ban, ban_max = ban_max, ban_on_refusal = ban_on_refusal == 1, bounds = b1 > 0 and { b1, b2, b3, b4 },
    tolerance = 0.5 / window,
  }
end

-- MGET reads a key of another type as missing, and SET replaces it.
local values = call('MGET', unpack(KEYS))
local states, changed, decode = {}, {}, state.decode
for k = 1, #KEYS do
  states[k], changed[k] = decode(values[k]), false
end

-- Reports whether every op that can refuse the batch at pos allows it.
local function admits(size)
  for i = 0, size - 1 do
    local _, k, l, verb, soft, cost, span = read(OP, input, pos + i * OP_SIZE)
    if soft == 0 and verb <= CHECK and judge(states[k], limits[l], cost, span, now) ~= ALLOWED then
      return false
    end
  end
  return true
end

local reply, commit = { pack('<d', now) }, true
for i = 1, op_count do
  local size, k, l, verb, _, cost, span, receipt = read(OP, input, pos)
  if size > 0 then
    commit = size == 1 or admits(size)
  end
  pos = pos + OP_SIZE
  local dirty, verdict, spent, used, remaining, wait, reset, ban, proof =
    apply_op(states[k], limits[l], verb, cost, span, receipt, now, commit)
  changed[k] = changed[k] or dirty
  reply[i + 1] = pack(DECISION, verdict, spent, used, remaining, wait, reset, ban, proof)
end

-- Out of memory, Redis refuses a script's first write unless that write frees
-- memory, and then allows the rest. So every SET comes first: all or none land.
local rest, encode, expires = {}, state.encode, state.expires
for k = 1, #KEYS do
  local at = expires(states[k])
  if changed[k] and at > now then
    call('SET', KEYS[k], encode(states[k]), 'PXAT', string.format('%d', (at + 999) / 1000))
  elseif values[k] then
    rest[#rest + 1] = k
  end
end
for _, k in ipairs(rest) do
  if changed[k] then
    call('DEL', KEYS[k])
  elseif call('PTTL', KEYS[k]) == -1 then
    call('PEXPIREAT', KEYS[k], string.format('%d', (expires(states[k]) + 999) / 1000))
  end
end

return table.concat(reply)
