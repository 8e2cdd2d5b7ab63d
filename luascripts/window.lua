-- What the windows share: a log of counts, each held until its end. Entries
-- take 8 bytes until a count needs more than one, and 14 from then on.
local MAX_LOG = 2048

-- Returns the end and the count of entry i, counting from 1.
function window.entry(s, i)
  return read(s.size == WIDE_SIZE and WIDE or NARROW, s.log, (i - 1) * s.size + 1)
end

-- s.last spares the reading, if the last change to the log has set it.
function window.last_end(s)
  return s.log == '' and 0 or s.last or read('<I7', s.log, #s.log - s.size + 1)
end

-- Replaces entries first to last with one entry. If last is before first, it only inserts.
function window.put(s, first, last, ends, count)
  if count > 255 and s.size == NARROW_SIZE then
    s.log = string.gsub(s.log, '........', '%0\0\0\0\0\0\0') -- six more bytes for each count
    s.size = WIDE_SIZE
  end
  local before, after = (first - 1) * s.size, last * s.size
  local head = before == #s.log and s.log or before == 0 and '' or string.sub(s.log, 1, before)
  local tail = after == #s.log and '' or string.sub(s.log, after + 1)
  s.log = head .. pack(s.size == WIDE_SIZE and WIDE or NARROW, ends, count) .. tail
  s.last = tail == '' and ends
end

function window.remove(s, i)
  s.log = string.sub(s.log, 1, (i - 1) * s.size) .. string.sub(s.log, i * s.size + 1)
  s.last = false
end

function window.trim(s, now)
  if s.trimmed then -- the time stands still for a whole call
    return
  end
  local i = 0
  while i * s.size < #s.log do
    local ends, count = window.entry(s, i + 1)
    if ends > now then
      break
    end
    s.used, i = s.used - count, i + 1
  end
  s.log, s.trimmed = i > 0 and string.sub(s.log, i * s.size + 1) or s.log, true
end

-- Returns the index of the first entry that ends at ends or later, then that entry's
-- end and count, and then those of the entry before it. Either entry may be missing.
function window.find(s, ends)
  local i, found, held, before, earlier = #s.log / s.size, nil, nil, nil, nil
  while i > 0 do
    before, earlier = window.entry(s, i)
    if before < ends then
      break
    end
    i, found, held, before, earlier = i - 1, before, earlier, nil, nil
  end
  return i + 1, found, held, before, earlier
end

-- Holds count until ends, as entry i. If held is given, it is the count of that entry, which count joins.
function window.insert(s, i, ends, count, held)
  s.used = s.used + count
  window.put(s, i, held and i or i - 1, ends, (held or 0) + count)
end

-- Returns the results of turn for a cost that has the given wait.
function window.reservable(s, wait, cost)
  return wait, wait > 0 and (#s.log >= MAX_LOG * s.size or s.used + cost > MAX_USED)
end
