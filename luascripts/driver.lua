-- Applies the batches of many requests, in order, each all or nothing. Every
-- key is read once and written at most once, and the clock is read once.
--
-- KEYS     the distinct keys
-- ARGV[1]  COUNTS, then that many of LIMIT and of OP. An op names its key and
--          its limit by position. The first op of a batch has the batch's size.
--          A lone spend also says how many requests in a row make it.
-- reply    the time as a double, then a DECISION for each op and each time. If
--          all of those times fit, they get one, whose spent is ALL_SPENT.
-- error    the server's, then in brackets the command that it refused, as
--          [sluice: TIME] if nothing was written, or [sluice: DEL, partly run].
--
-- This follows state.lua and apply.lua, and uses their locals.
local COUNTS = '<HH'
local LIMIT = '<sdddddddBdddd'
local OP, OP_SIZE = '<HHHBBdddH', 34
local DECISION = '<BBdddddd'
local ALL_SPENT = 2

local function refused(reply, command, wrote)
  return { err = reply.err .. ' [sluice: ' .. command .. (wrote and ', partly run]' or ']') }
end

local call = redis.pcall
local time = call('TIME')
if time.err then
  return refused(time, 'TIME')
end
local now = time[1] * 1000000 + time[2]

-- Tables start at their usual size, because growing one copies it.
local input = ARGV[1]
local limit_count, op_count, pos = read(COUNTS, input)
local limits = { false }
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
if values.err then
  return refused(values, 'MGET')
end
local states, changed = { unpack(KEYS) }, { unpack(KEYS) }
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

local reply, n, commit = { pack('<d', now), '' }, 1, true
for _ = 1, op_count do
  local size, k, l, verb, _, cost, span, receipt, times = read(OP, input, pos)
  if size > 0 then
    commit = size == 1 or admits(size)
  end
  pos = pos + OP_SIZE
  local s, limit = states[k], limits[l]
  local together = times > 1 and judge(s, limit, cost * times, 0, now) == ALLOWED
  if together then
    cost, times = cost * times, 1
  end
  for _ = 1, times do
    local dirty, verdict, spent, used, remaining, wait, reset, ban, proof =
      apply(s, limit, verb, cost, span, receipt, now, commit)
    changed[k], n = changed[k] or dirty, n + 1
    reply[n] = pack(DECISION, verdict, together and ALL_SPENT or spent, used, remaining, wait, reset, ban, proof)
  end
end

-- Rounds up to whole milliseconds, as Lua 5.4 will not format a fraction.
local function expiry(at)
  at = at + 999
  return string.format('%d', (at - at % 1000) / 1000)
end

-- Out of memory, Redis refuses a script's first write unless that write frees
-- memory, and then allows the rest. So every SET comes first: all or none land.
local rest, last, last_text, wrote, has_pxat = {}, nil, nil, false, true
for k = 1, #KEYS do
  local at = expires(states[k])
  if changed[k] and at > now then
    if at ~= last then -- neighbours often expire together, and formatting is slow
      last, last_text = at, expiry(at)
    end
    local value = encode(states[k])
    if not has_pxat or call('SET', KEYS[k], value, 'PXAT', last_text).err then
      -- Redis 6.0 has no PXAT. Any other cause fails this SET too.
      local set = call('SET', KEYS[k], value)
      if set.err then
        return refused(set, 'SET', wrote)
      end
      has_pxat, rest[#rest + 1] = false, k
    end
    wrote = true
  elseif values[k] then
    rest[#rest + 1] = k
  end
end
for _, k in ipairs(rest) do
  local at = expires(states[k])
  local command = changed[k] and at <= now and 'DEL' or 'PTTL'
  local done = call(command, KEYS[k])
  if done == -1 then
    command, done = 'PEXPIREAT', call('PEXPIREAT', KEYS[k], expiry(at))
  end
  if type(done) == 'table' then
    return refused(done, command, wrote)
  end
  wrote = wrote or command == 'DEL'
end

return table.concat(reply)
