-- The files of this folder, joined in order, are the one script that a node
-- runs. docs/format.md describes the keys.
--
-- KEYS: the five reserved keys, then the names of all operations.
-- ARGV: the marker that the client trusts, its settings, then for each
--       operation a spec, a value and one counter for each of its names.

local call, sub, match, format = redis.call, string.sub, string.match, string.format
local MARKER, COUNTERS, INDEX, EXPIRY, BUSY = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local FIRST_NAME = 6

-- Lua's own conversions keep only 14 digits.
local function digits(n) return format('%d', n) end

local clock
local function micros()
  if not clock then
    local time = call('TIME')
    clock = tonumber(time[1]) * 1000000 + tonumber(time[2])
  end
  return clock
end

local function millis() return math.floor(micros() / 1000) end

-- The batch reads all its names at once, and keeps these tables true as it writes.
local value = {} -- name -> its string, or OTHER_TYPE
local busy = {}  -- name -> true if the index may have entries for it
local OTHER_TYPE = 'rl1?'

local function load()
  local stored = call('MGET', unpack(KEYS))
  if not KEYS[FIRST_NAME] then return stored[1] end

  local entries = call('HMGET', BUSY, unpack(KEYS, FIRST_NAME))
  local strings = 0
  for i = FIRST_NAME, #KEYS do
    if stored[i] then
      value[KEYS[i]] = stored[i]
      strings = strings + 1
    end
    if entries[i - FIRST_NAME + 1] then busy[KEYS[i]] = true end
  end
  -- MGET shows a key of another type as missing.
  if strings <= #KEYS - FIRST_NAME and call('EXISTS', unpack(KEYS, FIRST_NAME)) > strings then
    for i = FIRST_NAME, #KEYS do
      if not stored[i] and call('EXISTS', KEYS[i]) == 1 then value[KEYS[i]] = OTHER_TYPE end
    end
  end
  return stored[1]
end

local function put(name, v, ttl)
  call('SET', name, v, 'PX', ttl)
  value[name] = v
end

-- Deletions wait for the end of the batch, where they cost one command.
local dropped = {}
local function drop(name)
  value[name] = false
  dropped[#dropped + 1] = name
end

local function deleteDropped()
  local names = {}
  for i = 1, #dropped do
    if not value[dropped[i]] then names[#names + 1] = dropped[i] end
  end
  if names[1] then call('DEL', unpack(names)) end
end
