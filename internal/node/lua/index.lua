-- The index holds all that does not fit in a name's own key, as entries with
-- an expiry each. INDEX sorts them by name and entry, EXPIRY by their time,
-- and BUSY sums them up by name so that most operations never look here. The
-- empty name is no lock's, and has no summary.
--
-- An entry's first letter is its kind. Every entry sorts below END.

local END = '~'

local function millis() return math.floor(micros() / 1000) end

local function member(name, entry) return format('%04d', #name) .. name .. entry end

local outdated = {} -- the names whose summary must be written again, in order and as a set
local function touch(name)
  busy[name] = MIXED
  if name ~= '' and not outdated[name] then outdated[name], outdated[#outdated + 1] = true, name end
end

local function add(name, entry, ttl)
  local m = member(name, entry)
  if call('ZADD', EXPIRY, digits(millis() + tonumber(ttl) + 1), m) == 1 then
    call('ZADD', INDEX, '0', m)
    touch(name)
  end
end

local function remove(name, entry)
  local m = member(name, entry)
  if call('ZREM', EXPIRY, m) == 1 then
    call('ZREM', INDEX, m)
    touch(name)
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

-- Returns up to limit entries from 'from' up to, and without, 'to'.
local function list(name, from, to, limit)
  if not busy[name] then return {} end
  local entries = call('ZRANGEBYLEX', INDEX, '[' .. member(name, from), '(' .. member(name, to), 'LIMIT', '0', limit or '-1')
  for i = 1, #entries do entries[i] = sub(entries[i], #name + 5) end
  return entries
end

local function count(name, from, to)
  return busy[name] and call('ZLEXCOUNT', INDEX, '[' .. member(name, from), '(' .. member(name, to)) or 0
end

local function first(name, prefix) return list(name, prefix, prefix .. END, '1')[1] end

local function last(name, prefix)
  local m = busy[name]
    and call('ZREVRANGEBYLEX', INDEX, '(' .. member(name, prefix .. END), '[' .. member(name, prefix), 'LIMIT', '0', '1')[1]
  return m and sub(m, #name + 5)
end
