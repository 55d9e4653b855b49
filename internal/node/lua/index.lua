-- The index holds all that does not fit in a name's own key, as entries with
-- an expiry each. INDEX sorts them by name and entry, EXPIRY by their time,
-- and BUSY sums them up by name so that most operations never look here. The
-- empty name is no lock's, and has no summary.
--
-- An entry's first letter is its kind. Every entry sorts below END.

local HOLDER, SEAT, READER, WRITER, WATCHER, REVOKED, END = 'h', 'i', 'p', 'q', 'w', 'x', '~'
local ANY_KIND, NONE = '*az', {}
busy[''] = ANY_KIND

local function millis() return math.floor(micros() / 1000) end

local function member(name, entry) return format('%04d', #name) .. name .. entry end

-- Returns the bytes of the lowest and the highest kind that name may have.
local function kinds(name)
  local summary = busy[name]
  if not summary then return 255, 0 end
  if byte(summary, 1) == STAR then return byte(summary, 2, 3) end
  return byte(WRITER), byte(WRITER)
end

local function mayHave(name, entry)
  local lowest, highest = kinds(name)
  return lowest <= byte(entry, 1) and byte(entry, 1) <= highest
end

-- The names whose entries have changed: in order, with the summary that BUSY
-- has for each, and whether only the index can tell the new one.
local touched, saved, doubtful = {}, {}, {}

local function touch(name, entry)
  if name == '' then return end
  if saved[name] == nil then saved[name], touched[#touched + 1] = busy[name] or false, name end
  local lowest, highest = kinds(name)
  busy[name] = string.char(STAR, math.min(lowest, byte(entry, 1)), math.max(highest, byte(entry, 1)))
end

local function doubt(name, entry)
  busy[name] = busy[name] or ANY_KIND -- a sweep meets names that the batch has not read
  doubtful[name] = true
  touch(name, entry)
end

-- Makes the summary of a name exact, and saves it.
local function summarize(name)
  if saved[name] == nil then return end
  if doubtful[name] or busy[name] == '*' .. WRITER .. WRITER then
    local prefix = member(name, '')
    local from, to = '[' .. prefix, '(' .. prefix .. END
    local front = call('ZRANGEBYLEX', INDEX, from, to, 'LIMIT', '0', '1')[1]
    local back = front and sub(call('ZREVRANGEBYLEX', INDEX, to, from, 'LIMIT', '0', '1')[1], #prefix + 1)
    front = front and sub(front, #prefix + 1)
    local span = front and sub(front, 1, 1) .. sub(back, 1, 1)
    busy[name] = span and (span == WRITER .. WRITER and sub(back, 2, 13) .. front or '*' .. span)
  end
  if not busy[name] then
    call('HDEL', BUSY, name)
    if call('EXISTS', BUSY) == 0 then
      call('DEL', ANY_BUSY)
      anyBusy = nil
    end
  elseif busy[name] ~= saved[name] then
    call('HSET', BUSY, name, busy[name])
    anyBusy = anyBusy or call('SET', ANY_BUSY, '1')
  end
  saved[name], doubtful[name] = nil, nil
end

local function add(name, entry, ttl)
  local m = member(name, entry)
  if call('ZADD', EXPIRY, digits(millis() + tonumber(ttl) + 1), m) == 1 then
    call('ZADD', INDEX, '0', m)
    touch(name, entry)
  end
end

local function remove(name, entry)
  local m = member(name, entry)
  if call('ZREM', EXPIRY, m) == 1 then
    call('ZREM', INDEX, m)
    doubt(name, entry)
  end
end

-- Removes the dead entries of all names, once a batch. One that is left over
-- only keeps others waiting.
local swept
local function sweep()
  if swept then return end
  swept = true
  for _, m in ipairs(call('ZRANGEBYSCORE', EXPIRY, '-inf', digits(millis()), 'LIMIT', '0', '2048')) do
    local nameEnd = 4 + tonumber(sub(m, 1, 4), 10)
    remove(sub(m, 5, nameEnd), sub(m, nameEnd + 1))
  end
end

local function timeLeft(name, entry)
  return (tonumber(call('ZSCORE', EXPIRY, member(name, entry))) or 0) - millis()
end

-- Returns up to limit entries of one kind, from 'from' up to, and without, 'to'.
local function list(name, from, to, limit)
  if not mayHave(name, from) then return NONE end
  local entries = call('ZRANGEBYLEX', INDEX, '[' .. member(name, from), '(' .. member(name, to), 'LIMIT', '0', limit or '-1')
  for i = 1, #entries do entries[i] = sub(entries[i], #name + 5) end
  return entries
end

local function count(name, from, to)
  return mayHave(name, from) and call('ZLEXCOUNT', INDEX, '[' .. member(name, from), '(' .. member(name, to)) or 0
end

local function first(name, prefix) return list(name, prefix, prefix .. END, '1')[1] end

local function last(name, prefix)
  local m = mayHave(name, prefix)
    and call('ZREVRANGEBYLEX', INDEX, '(' .. member(name, prefix .. END), '[' .. member(name, prefix), 'LIMIT', '0', '1')[1]
  return m and sub(m, #name + 5)
end
