-- The one script that a node runs; docs/format.md describes the keys.
--
-- KEYS: the five reserved keys, then the names of all operations.
-- ARGV: the marker that the client trusts, its settings, then for each
--       operation a spec, a value and one counter for each of its names.
--
-- Redis builds a script's functions anew on every call, which costs more than
-- a lock does. So the other files are included inside two functions that run
-- only when a batch needs them.

local call, sub, match, format = redis.call, string.sub, string.match, string.format
local KEYS, ARGV = KEYS, ARGV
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

-- The batch reads all its names at once, and keeps these tables true as it writes.
local value = {} -- name -> its string, or false if it has none; nil may be a key of another type
local busy = {}  -- name -> true if the index may have entries for it
local stored = call('MGET', unpack(KEYS))
for i = FIRST_NAME, #KEYS do
  if stored[i] then value[KEYS[i]] = stored[i] end
end
if KEYS[FIRST_NAME] and call('EXISTS', BUSY) == 1 then
  for i, entries in ipairs(call('HMGET', BUSY, unpack(KEYS, FIRST_NAME))) do
    if entries then busy[KEYS[FIRST_NAME + i - 1]] = true end
  end
end

-- Deletions wait for the end of the batch, where they cost one command.
local dropped = {}
local function drop(name)
  value[name] = false
  dropped[#dropped + 1] = name
end

-- What is known of the node. No counter gives a value at or below base.
local node = { standing = 'voting', base = nil, facts = '', verbs = nil }

local function admit(marker)
--#include admission.lua
end

local LONG_VALUE = 'A value of over 64 bytes makes Redis keep this hash as a table, and not as a list to search.'

-- Takes one value from the counters at ARGV[c] and on.
local function nextToken(c, names)
  local token = call('HINCRBY', COUNTERS, ARGV[c], '1')
  local floor = node.base or token == 1 and micros() or 0 -- without a marker, a new counter starts at the clock
  if names == 1 and token > floor then return token end
  token = math.max(token, floor + 1)
  for i = c + 1, c + names - 1 do
    token = math.max(token, (tonumber(call('HGET', COUNTERS, ARGV[i])) or 0) + 1)
  end
  for i = c, c + names - 1 do call('HSET', COUNTERS, ARGV[i], digits(token), 'note', LONG_VALUE) end
  return token
end

-- Grants one name that nobody holds or waits for, unless it has a key of another type.
local function grantFree(name, head, ttl, c)
  local token = nextToken(c, 1)
  local v = head .. format('%016d', token)
  if not call('SET', name, v, 'PX', ttl, value[name] == nil and 'NX' or 'XX') then
    call('HINCRBY', COUNTERS, ARGV[c], '-1')
    return nil
  end
  value[name] = v
  return token
end

local function loadDispatch()
--#include index.lua
--#include holders.lua
--#include queue.lua
--#include lease.lua
--#include inspect.lua
--#include dispatch.lua
end

-- The first reply is 0 if the node still has the marker that the client
-- trusts, and otherwise what a full check found.
local replies = { 0 }
if stored[1] == ARGV[1] and stored[1] ~= '' then
  node.base = tonumber(sub(stored[1], 3, 18))
else
  replies[1] = admit(stored[1])
end

local voting, dispatch, lastSpec, verb, ttl = node.standing == 'voting', nil, nil, nil, nil
local k, a, n = FIRST_NAME, 3, 1
while ARGV[a] do
  local spec, v, name, names, reply = ARGV[a], ARGV[a + 1], KEYS[k], 1, nil
  -- The common case needs no more than this: one name, uncontended, as expected.
  if busy[name] then
    reply = nil
  elseif spec == 'release 1 0' then
    if value[name] == v then
      drop(name)
      reply = 0
    end
  elseif voting then
    if spec ~= lastSpec then lastSpec, verb, ttl = spec, match(spec, '^(%a+) 1 (%d+)$') end
    if verb == 'acquire' and not value[name] then
      local ok, token = pcall(grantFree, name, v, ttl, a + 2)
      reply = ok and token
    elseif verb == 'renew' and value[name] == v then
      reply = redis.pcall('PEXPIRE', name, ttl) == 1 and 0
    end
  end
  if not reply then
    dispatch = dispatch or loadDispatch()
    reply, names = dispatch(spec, k, v, a + 2)
  end
  k, a, n = k + names, a + 2 + names, n + 1
  replies[n] = reply
end

if dropped[1] then
  local names = {}
  for i = 1, #dropped do
    if not value[dropped[i]] then names[#names + 1] = dropped[i] end
  end
  if names[1] then call('DEL', unpack(names)) end
end
return replies
