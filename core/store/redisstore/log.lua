-- Appends to the log of overrides, or reads it. This is overrides format 1.
--
-- KEYS[1]  version  a string: how many records have been appended, a space, and the last one's id
-- KEYS[2]  notes    a hash of the entries in force, by field
-- KEYS[3]  ends     a sorted set of those fields, by when they end
-- KEYS[4]  log      a list of the last entries
-- An entry is the time in milliseconds, a space, and the record's JSON. That may have the rest
-- of the time as micros, which orders the records of one millisecond when they are restored.
--
-- ARGV[1]  'page' and a cursor: the reply has the next cursor and some entries in force.
--          'last' and n: it has the last n entries of the log.
--          'since', a count of records and its version: it has the log from that record on, if it reaches back so far.
--          'append' is as 'since', and first appends the records that follow. Each is an id, a field,
--          a life in milliseconds or -1 to remove, a time or 0 for now, and JSON.
--          'restore' is as 'append', but appends nothing if the version has changed.
-- reply    the time in microseconds, the version, a cursor, and the entries
local LOG_LENGTH, LOG_LIFE, PAGE = 10000, 7 * 24 * 3600 * 1000, 1000
local version_key, notes, ends, log = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local call, verb = redis.call, ARGV[1]
local time = call('TIME')
local now, micros = time[1] * 1000 + math.floor(time[2] / 1000), time[2] % 1000
local version = call('MGET', version_key)[1] or ''
local count = tonumber(string.match(version, '^%d+')) or 0

local function whole(n)
  return string.format('%d', n)
end

local function drop_lapsed()
  local lapsed = call('ZRANGEBYSCORE', ends, '-inf', whole(now), 'LIMIT', 0, 100)
  if #lapsed > 0 then
    call('HDEL', notes, unpack(lapsed))
    call('ZREM', ends, unpack(lapsed))
  end
end

local function append(id, field, life, at, json)
  if at == 0 then
    at = now
    if micros > 0 then
      json = string.sub(json, 1, -2) .. ',"micros":' .. whole(micros) .. '}'
    end
  end
  local entry = whole(at) .. ' ' .. json
  if life < 0 then
    call('HDEL', notes, field)
    call('ZREM', ends, field)
  else
    call('HSET', notes, field, entry)
    call('ZADD', ends, life > 0 and whole(at + life) or '+inf', field)
  end
  call('RPUSH', log, entry)
  count = count + 1
  version = whole(count) .. ' ' .. id
end

local function save()
  call('LTRIM', log, -LOG_LENGTH, -1)
  call('SET', version_key, version)

  -- The keys last as long as the last record, and the log for a week.
  local last = call('ZRANGE', ends, -1, -1, 'WITHSCORES')[2]
  for _, key in ipairs(KEYS) do
    if last == 'inf' then
      call('PERSIST', key)
    else
      call('PEXPIREAT', key, whole(math.max(tonumber(last) or 0, now + LOG_LIFE)))
    end
  end
end

local cursor, entries = '0', {}
if verb == 'page' then
  local page = call('HSCAN', notes, ARGV[2], 'COUNT', PAGE)
  cursor = page[1]
  for i = 2, #page[2], 2 do
    entries[#entries + 1] = page[2][i]
  end
elseif verb == 'last' then
  entries = call('LRANGE', log, whole(-ARGV[2]), -1)
else
  if verb == 'append' or verb == 'restore' and version == ARGV[3] then
    drop_lapsed()
    for i = 4, #ARGV, 5 do
      append(ARGV[i], ARGV[i + 1], tonumber(ARGV[i + 2]), tonumber(ARGV[i + 3]), ARGV[i + 4])
    end
    save()
  end
  local missed = count - ARGV[2]
  if missed >= 0 and missed <= LOG_LENGTH then
    entries = call('LRANGE', log, whole(-missed - 1), -1)
  end
end
table.insert(entries, 1, cursor)
table.insert(entries, 1, version)
table.insert(entries, 1, whole(now * 1000 + micros))
return entries
