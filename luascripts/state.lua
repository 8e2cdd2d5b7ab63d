-- A key's state as a table, and as Redis keeps it. This is storage format 1.
--
--   HEAD   MAGIC, flags, used, at, till
--   EXTRA  heat, ban's end, when strikes expire, strikes; if flags has HAS_EXTRA.
--          A pause is a ban whose strikes have IS_PAUSE added.
--   log    entries of an end and a count: 7 + 1 bytes, or 7 + 7 if flags has WIDE
--
-- The log stays a string, so that a decision decodes only the entries it needs.
local pack, read = struct.pack, struct.unpack

-- Anything that is not a state reads as a fresh key.
local function decode(value)
  local HEAD, HEAD_SIZE, MAGIC, WIDE, HAS_EXTRA = '<HBdI7I7', 25, 0x51F5, 1, 2
  if value and #value >= HEAD_SIZE then
    local EXTRA, EXTRA_SIZE, IS_PAUSE = '<dI7I7B', 23, 128
    local magic, flags, used, at, till, pos = read(HEAD, value)
    local wide = flags % 2 == WIDE
    local log_size = #value - HEAD_SIZE - (flags >= HAS_EXTRA and EXTRA_SIZE or 0)
    if magic == MAGIC and flags <= WIDE + HAS_EXTRA and used >= 0 and used < 1e18
      and log_size >= 0 and log_size % (wide and 14 or 8) == 0 then
      local s = { used = used, at = at, till = till, log = log_size > 0 and string.sub(value, -log_size) or '' }
      if wide then
        s.wide = true
      end
      if flags >= HAS_EXTRA then
        local heat, ends, forget, strikes = read(EXTRA, value, pos)
        s.heat = heat > 0 and heat or nil
        s.ban = forget > 0 and { ends = ends, forget = forget, strikes = strikes % IS_PAUSE, paused = strikes >= IS_PAUSE } or nil
      end
      return s
    end
  end
  return { used = 0, at = 0, till = 0, log = '' }
end

-- Returns the value of s, and the time from which s equals a fresh key's state,
-- rounded up to a whole millisecond.
local function encode(s)
  local HEAD, MAGIC, WIDE = '<HBdI7I7', 0x51F5, 1
  local flags, expires, log, ban = s.wide and WIDE or 0, s.till, s.log, s.ban
  if log ~= '' then
    local last = read('<I7', log, #log - (s.wide and 13 or 7))
    expires = last > expires and last or expires
  end
  if ban or s.heat then
    local EXTRA, HAS_EXTRA, IS_PAUSE = '<dI7I7B', 2, 128
    ban = ban or { ends = 0, forget = 0, strikes = 0 }
    flags, expires = flags + HAS_EXTRA, math.max(expires, ban.forget)
    log = pack(EXTRA, s.heat or 0, ban.ends, ban.forget, ban.strikes + (ban.paused and IS_PAUSE or 0)) .. log
  end
  return pack(HEAD, MAGIC, flags, s.used, s.at, s.till) .. log, expires + 999 - (expires + 999) % 1000
end
