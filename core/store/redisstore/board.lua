-- Posts to the board of overrides, or reads it. This is part of storage format 1.
--
-- KEYS[1]  version  a string: how many notes have been posted, a space, and the last one's id
-- KEYS[2]  notes    a hash of the entries in force, by field
-- KEYS[3]  ends     a sorted set of those fields, by when they end
-- KEYS[4]  log      a list of the last entries
-- An entry is the time in milliseconds, a space, and the note's JSON.
--
-- ARGV[1]  'page' and a cursor: the reply has the next cursor and some entries in force
--          'last' and n: it has the last n entries of the log
--          'since' and a count of posts: it has the log from that post on, if it reaches back so far
--          'post', a count, then an id, a field, a life in milliseconds or -1 to remove, and JSON: as 'since'
-- reply    the time in milliseconds, the version, a cursor, and the entries
local LOG_LENGTH, LOG_LIFE, PAGE = 10000, 7 * 24 * 3600 * 1000, 1000
local version_key, notes, ends, log = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local call, verb = redis.call, ARGV[1]
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local version = call('MGET', version_key)[1] or ''
local count = tonumber(string.match(version, '^%d+')) or 0

local function whole(n)
  return string.format('%d', n)
end

local function post(id, field, life, json)
  local lapsed = call('ZRANGEBYSCORE', ends, '-inf', whole(now), 'LIMIT', 0, 100)
  if #lapsed > 0 then
    call('HDEL', notes, unpack(lapsed))
    call('ZREM', ends, unpack(lapsed))
  end

  local entry = whole(now) .. ' ' .. json
  if life < 0 then
    call('HDEL', notes, field)
    call('ZREM', ends, field)
  else
    call('HSET', notes, field, entry)
    call('ZADD', ends, life > 0 and whole(now + life) or '+inf', field)
  end
  call('RPUSH', log, entry)
  call('LTRIM', log, -LOG_LENGTH, -1)
  count = count + 1
  version = whole(count) .. ' ' .. id
  call('SET', version_key, version)

  -- The keys last as long as the last note, and the log for a week.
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
  if verb == 'post' then
    post(ARGV[3], ARGV[4], tonumber(ARGV[5]), ARGV[6])
  end
  local missed = count - ARGV[2]
  if missed >= 0 and missed <= LOG_LENGTH then
    entries = call('LRANGE', log, whole(-missed - 1), -1)
  end
end
table.insert(entries, 1, cursor)
table.insert(entries, 1, version)
table.insert(entries, 1, whole(now))
return entries
