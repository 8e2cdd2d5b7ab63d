-- What the windows share: a log of counts, each held until its end. Entries
-- take 8 bytes until a count needs more than one, and 14 from then on.
local NARROW, WIDE, MAX_LOG = '<I7B', '<I7I7', 2048
local pack, read, sub = struct.pack, struct.unpack, string.sub

local function length(s)
  return #s.log / (s.wide and 14 or 8)
end

-- Returns the end and the count of entry i, counting from 1.
local function entry(s, i)
  if s.wide then
    return read(WIDE, s.log, i * 14 - 13)
  end
  return read(NARROW, s.log, i * 8 - 7)
end

-- Replaces entries first to last with one entry, or with none.
local function splice(s, first, last, ends, count)
  if count and count > 255 and not s.wide then
    local entries = {}
    for i = 1, length(s) do
      local e, c = entry(s, i)
      entries[i] = pack(WIDE, e, c)
    end
    s.log, s.wide = table.concat(entries), true
  end
  local size, log = s.wide and 14 or 8, s.log
  local new = count and pack(s.wide and WIDE or NARROW, ends, count) or ''
  if first == 1 then
    s.log = new .. sub(log, last * size + 1)
  elseif first * size > #log then
    s.log = log .. new
  else
    s.log = sub(log, 1, (first - 1) * size) .. new .. sub(log, last * size + 1)
  end
end

local function last_end(s)
  return s.log == '' and 0 or (entry(s, length(s)))
end

local function trim(s, now)
  if s.trimmed then -- the time stands still for a whole call
    return
  end
  local n, i = length(s), 0
  while i < n do
    local ends, count = entry(s, i + 1)
    if ends > now then
      break
    end
    s.used, i = s.used - count, i + 1
  end
  if i > 0 then
    splice(s, 1, i)
  end
  s.trimmed = true
end

local function add(s, ends, count, merge)
  local n = length(s)
  s.used = s.used + count
  if merge then
    local _, held = entry(s, n)
    splice(s, n, n, ends, held + count)
  else
    splice(s, n + 1, n, ends, count)
  end
end

local function reservable(s, wait, cost)
  local MAX_USED = 8e15
  return wait, wait > 0 and (length(s) >= MAX_LOG or s.used + cost > MAX_USED) and wait or 0
end

local function usage(s, l, now)
  trim(s, now)
  local remaining, reset = l.n - s.used, last_end(s) - now
  return s.used, remaining > 0 and remaining or 0, reset > 0 and reset or 0
end

local window = {
  max_log = MAX_LOG, length = length, entry = entry, last_end = last_end,
  trim = trim, add = add, splice = splice, reservable = reservable, usage = usage,
}

if amends then
  -- Returns the index of the first entry that ends at ends or later, or nil.
  function window.find(s, ends)
    local n = length(s)
    local i = n
    while i > 0 and entry(s, i) >= ends do
      i = i - 1
    end
    return i < n and i + 1 or nil
  end

  -- Holds count until ends, as entry i, or with merge adds it to that entry.
  function window.insert(s, i, ends, count, merge)
    s.used = s.used + count
    if merge then
      local held
      ends, held = entry(s, i)
      splice(s, i, i, ends, held + count)
    else
      splice(s, i, i - 1, ends, count)
    end
    return ends
  end

  -- Removes up to count from entry i, and returns what it has left.
  function window.take(s, i, count)
    local ends, held = entry(s, i)
    count = math.min(count, held)
    splice(s, i, i, ends, held - count)
    s.used = s.used - count
    return held - count
  end
end

return window
