-- The one script that a node runs; docs/format.md describes the keys.
--
-- KEYS: the six reserved keys, then the names of all operations.
-- ARGV: the marker that the client trusts, or else its settings; the counters
--       of all names, five digits each; then each operation's spec and value.
--       A holder's value without a spec has that of the operation before it.
--
-- Redis builds a script's functions and upvalues anew on every call, which
-- costs more than a lock does. So this file has few, and includes the others
-- where they are reached only when a batch needs them.

local call, pcallRedis = redis.call, redis.pcall
local byte, sub, match, format = string.byte, string.sub, string.match, string.format
local keys, args = KEYS, ARGV
local COUNTERS, INDEX, EXPIRY, BUSY, ANY_BUSY, MARKER = unpack(keys, 1, 6)
local FIRST_NAME, COLON, STAR = 7, 58, 42

-- Returns the field of COUNTERS for KEYS[k].
local function counterOf(k) return string.sub(ARGV[2], 5 * (k - 7) + 1, 5 * (k - 6)) end

-- Increments a counter. One that is not above base starts again from start.
local function increment(counter, base, start)
  local token = redis.call('HINCRBY', KEYS[1], counter, '1')
  if token > base then return token end
  redis.call('HSET', KEYS[1], counter, string.format('%d', start),
    'note', 'A value of over 64 bytes makes Redis keep this hash as a table, and not as a list to search.')
  return start
end

-- PUBLISH fails for a user without channels; the waiters then poll.
local function signal(ticket, gone)
  redis.pcall('PUBLISH', 'redlock:wake:' .. string.sub(ticket, -12), string.sub(ticket, -20, -13) .. gone)
end

-- The batch reads all its names at once, and keeps two tables true as it writes.
--
-- value: the name's string; nil if it has none, or a key of another type; false
--   if it is to be deleted, which one command does at the end.
-- busy: nil if the index has no entries for the name; the last number and the
--   first ticket if it has only writers' tickets; otherwise a star and the
--   kinds of its first and last entry.
local value, busy = {}, {}
local stored = call('MGET', unpack(keys, FIRST_NAME - 2))
local anyBusy, marker = stored[1], stored[2]
for i = 3, #stored do
  if stored[i] then value[keys[FIRST_NAME + i - 3]] = stored[i] end
end
if anyBusy and keys[FIRST_NAME] then
  for i, summary in ipairs(call('HMGET', BUSY, unpack(keys, FIRST_NAME))) do
    if summary then busy[keys[FIRST_NAME + i - 1]] = summary end
  end
end

-- The first reply is 0 if the node still has the marker that the client
-- trusts, and otherwise what a full check found. That also leaves the INFO
-- text in facts.
local replies = { 0, nil }
local standing, base, start, facts, admissionVerbs = 'voting', nil, nil, '', nil
if marker == args[1] then
  base = tonumber(sub(marker, 3, 18))
  start = base + 1
elseif sub(args[1], 1, 2) == '1 ' then
  return 'stale' -- the client comes back with its settings
else
  replies[1] = (function()
    --#include clock.lua
    --#include admission.lua
  end)()
end

local voting, dispatch = standing == 'voting', nil
local spec, lastSpec, verb, ttl, ticket, gone
local k, a, n = FIRST_NAME, 3, 1
while args[a] do
  local v, name, names, reply = args[a], keys[k], 1, nil
  if byte(v, 4) ~= COLON then spec, v, a = v, args[a + 1], a + 1 end
  local held, queue = value[name], busy[name]
  local plain = not queue or byte(queue, 1) ~= STAR

  -- What is already read settles most operations on one exclusive name.
  if plain and spec == 'release 1 0' and held == v then
    value[name], reply = false, 0
    if queue then signal(sub(queue, 13), sub(v, 1, 26)) end
  elseif plain and voting then
    if spec ~= lastSpec then
      lastSpec, verb, ttl, ticket, gone = spec, match(spec, '^(%a+) 1 (%d+)$')
      if not verb then verb, ttl, ticket, gone = match(spec, '^(acquire) 1 (%d+) 0 0 %d+ (%S+) (%S+)$') end
    end
    if verb == 'renew' then
      reply = held == v and pcallRedis('PEXPIRE', name, ttl) == 1 and 0
    elseif verb == 'acquire' and ticket == (queue and sub(queue, 13)) and (not held or sub(held, 1, 26) == gone) then
      local counted, token = pcall(increment, counterOf(k), base, start)
      local granted = counted and v .. format('%016d', token)
      local set = counted and pcallRedis('SET', name, granted, 'PX', ttl, held == nil and 'NX' or 'XX')
      if set and set.ok then
        value[name], reply = granted, token
      elseif counted then
        call('HINCRBY', COUNTERS, counterOf(k), '-1')
      end
    elseif verb == 'acquire' and not ticket and held and sub(held, 1, 4) == 'rl1:' and sub(held, 1, #v) ~= v then
      local left = call('PTTL', name)
      reply = left >= 0 and { 'held', sub(held, 1, 26), left, queue and tonumber(sub(queue, 1, 12), 10) or 0 }
    end
  end

  if not reply then
    dispatch = dispatch or (function()
      --#include clock.lua
      --#include index.lua
      --#include holders.lua
      --#include queue.lua
      --#include lease.lua
      --#include inspect.lua
      --#include dispatch.lua
    end)()
    reply, names = dispatch(spec, k, v)
  end
  k, a, n = k + names, a + 1, n + 1
  replies[n] = reply
end

local dropped = 0 -- listed in stored, which has room and is no longer needed
for i = FIRST_NAME, #keys do
  if value[keys[i]] == false then
    dropped = dropped + 1
    stored[dropped] = keys[i]
  end
end
if dropped > 0 then call('DEL', unpack(stored, 1, dropped)) end
-- Redis takes much longer over a table than over a number.
if n == 2 and replies[1] == 0 and type(replies[2]) == 'number' then return replies[2] end
return replies
