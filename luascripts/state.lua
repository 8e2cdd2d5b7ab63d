-- A key's state, and how Redis keeps it. This is storage format 1.
--
--   HEAD   MAGIC, flags, used, at, till
--   EXTRA  heat, ban's end, when strikes expire, strikes; if flags has HAS_EXTRA.
--          A pause is a ban whose strikes have IS_PAUSE added.
--   log    entries of an end and a count: 7 + 1 bytes, or 7 + 7 if flags has IS_WIDE
--
-- The log stays a string, so that a decision decodes only the entries it needs.
-- s.size is the size of one entry.
local HEAD, HEAD_SIZE, MAGIC = '<HBdI7I7', 25, 0x51F5
local EXTRA, EXTRA_SIZE = '<dI7I7B', 23
local IS_WIDE, HAS_EXTRA, IS_PAUSE = 1, 2, 128
local NARROW, NARROW_SIZE, WIDE, WIDE_SIZE = '<I7B', 8, '<I7I7', 14

-- Anything that is not a state reads as a fresh key.
function state.decode(s, value)
  s.heat, s.banned_till, s.forget, s.strikes, s.paused = 0, 0, 0, 0, false
  s.trimmed, s.changed = false, false
  if value and #value >= HEAD_SIZE then
    local magic, flags, used, at, till = read(HEAD, value)
    local size = flags % 2 == IS_WIDE and WIDE_SIZE or NARROW_SIZE
    local log_size = #value - (flags >= HAS_EXTRA and HEAD_SIZE + EXTRA_SIZE or HEAD_SIZE)
    if magic == MAGIC and flags <= IS_WIDE + HAS_EXTRA and used >= 0 and used < 1e18 and log_size >= 0 and log_size % size == 0 then
      s.used, s.at, s.till, s.size = used, at, till, size
      s.log = log_size > 0 and string.sub(value, -log_size) or ''
      if flags >= HAS_EXTRA then
        local heat, ends, forget, strikes = read(EXTRA, value, HEAD_SIZE + 1)
        s.heat = heat > 0 and heat or 0
        if forget > 0 then
          s.banned_till, s.forget, s.strikes, s.paused = ends, forget, strikes % IS_PAUSE, strikes >= IS_PAUSE
        end
      end
      return
    end
  end
  s.used, s.at, s.till, s.size, s.log = 0, 0, 0, NARROW_SIZE, ''
end

function state.encode(s)
  local flags, extra = s.size == WIDE_SIZE and IS_WIDE or 0, ''
  if s.forget > 0 or s.heat > 0 then
    flags = flags + HAS_EXTRA
    extra = pack(EXTRA, s.heat, s.banned_till, s.forget, s.strikes + (s.paused and IS_PAUSE or 0))
  end
  return pack(HEAD, MAGIC, flags, s.used, s.at, s.till) .. extra .. s.log
end

-- Returns the time from which s equals a fresh key's state, rounded up to a whole millisecond.
function state.expires(s)
  local last = window.last_end(s)
  last = s.till > last and s.till or last
  last = s.forget > last and s.forget or last
  return last + 999 - (last + 999) % 1000
end

-- Returns a copy of s for state.load, which is quicker than encoding a long log.
function state.copy(s)
  return { s.used, s.at, s.till, s.size, s.log, s.heat, s.banned_till, s.forget, s.strikes, s.paused, s.trimmed, s.changed }
end

-- Sets s from a copy if there is one, and otherwise from the value.
function state.load(s, copy, value)
  s.last = false
  if copy then
    s.used, s.at, s.till, s.size, s.log, s.heat, s.banned_till, s.forget, s.strikes, s.paused, s.trimmed, s.changed = unpack(copy)
  else
    state.decode(s, value)
  end
end
