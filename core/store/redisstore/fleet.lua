-- Puts, lists or reads the replicas' summaries.
--
-- KEYS[1]    replicas   a sorted set of the replicas' IDs, by when their summaries expire
-- KEYS[2..]  summaries  strings: when it was put, a space, when it expires, a space, and its data
-- Times are in milliseconds.
--
-- ARGV[1]  'put', an ID, a life or 0 to remove, and data: the reply is empty.
--          'list' and a limit: it has each ID and its expiry, and then the time.
--          'read': it has each summary, or '' for one that is missing.
local call, verb, replicas = redis.call, ARGV[1], KEYS[1]
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function whole(n)
  return string.format('%d', n)
end

local function put(id, life, data)
  local expired = call('ZRANGEBYSCORE', replicas, '-inf', whole(now), 'LIMIT', 0, 100)
  if #expired > 0 then
    call('ZREM', replicas, unpack(expired))
  end
  if life == 0 then
    call('ZREM', replicas, id)
    call('DEL', KEYS[2])
    return
  end
  -- This is read before any write, so that a forbidden command leaves no key without an expiry.
  local latest = tonumber(call('ZRANGE', replicas, -1, -1, 'WITHSCORES')[2] or 0)
  local expires = now + life
  call('ZADD', replicas, whole(expires), id)
  call('PEXPIREAT', replicas, whole(math.max(latest, expires)))
  call('SET', KEYS[2], whole(now) .. ' ' .. whole(expires) .. ' ' .. data)
  call('PEXPIREAT', KEYS[2], whole(expires))
end

local reply = {}
if verb == 'put' then
  put(ARGV[2], tonumber(ARGV[3]), ARGV[4])
elseif verb == 'list' then
  reply = call('ZRANGEBYSCORE', replicas, '(' .. whole(now), '+inf', 'WITHSCORES', 'LIMIT', 0, ARGV[2])
  reply[#reply + 1] = whole(now)
else
  for i, summary in ipairs(call('MGET', unpack(KEYS, 2))) do
    reply[i] = summary or ''
  end
end
return reply
