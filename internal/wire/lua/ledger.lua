-- Reads all that most batches need, in one command for the ledger and one for
-- the plain keys. commit.lua writes the changes back in the same way.

local HELD = 'redlock:held' -- the value of a plain key that is ours
local FIXED_FIELDS = 3
local fields = { 'stamp', 'highest', epochField, unpack(names, 1, nameCount) }
for i = FIXED_FIELDS + 1, #fields do fields[i] = ':' .. fields[i] end
local stored = call('HMGET', LEDGER, unpack(fields))
local stamp, latestEpoch = stored[1], stored[3]
local highest = 0 -- of the tokens that this batch has given or been told of

-- The stamp is a short stand-in for the marker and the floor. A check writes it
-- while the node votes and nothing is being copied, and any change deletes it.
local trusted = admission == stamp
local floor, marker, copier -- only a check reads these fields

-- By the position at which a name first comes:
--   texts  its field, which is an entry or a record, or false; see entries.lua
--   plain  its plain key's value, or false; true if that is ours and is to be deleted
local texts = { unpack(stored, FIXED_FIELDS + 1) }
local plain = hasPlainKeys and nameCount > 0 and call('MGET', unpack(names, 1, nameCount)) or {}

local first = {} -- that position, by each later one
if repeats ~= '' then
  for again, at in string.gmatch(repeats, '(%d+)=(%d+)') do first[again + 0] = at + 0 end
end

-- Returns the node's time in milliseconds, the same for the whole batch.
local millis
local function now()
  if not millis then
    local time = redis.pcall('TIME')
    if time.err then error({ err = 'TIME: ' .. time.err }) end -- Redis does not always name the command
    local micros = time[2] + 0
    millis = time[1] * 1000 + (micros - micros % 1000) / 1000
  end
  return millis
end

-- Sets fields of the ledger, even on a full server: that lets a script go on
-- writing once it has begun, and deleting nothing is a beginning.
local full -- the error that shows it
local function save(...)
  local reply = redis.pcall('HSET', LEDGER, ...)
  if type(reply) == 'table' then
    full = reply.err
    call('HDEL', LEDGER, '')
    call('HSET', LEDGER, ...)
  end
end

-- Makes the plain key of the name at a position last for ttl, which keeps other libraries out.
-- Returns false if the key holds data of another type, which MGET does not show.
local function guard(at, ttl)
  local name, value = names[at], plain[at]
  if not value then
    if not call('SET', name, HELD, 'PX', ttl, 'NX') then return false end
  elseif value == true or call('PTTL', name) < tonumber(ttl) then
    call('PEXPIRE', name, ttl)
  end
  plain[at] = HELD
  return true
end

-- Takes one value from the counters of the names from..to, and returns it.
local function nextToken(from, to)
  floor = floor or sub(admission, 1, 16) + 0
  local token = call('HINCRBY', LEDGER, sub(counters, 5 * from - 4, 5 * from), '1')
  if token <= floor or to > from then
    local writes = {}
    for i = from, to do
      local counter = sub(counters, 5 * i - 4, 5 * i)
      if i > from then token = math.max(token, call('HINCRBY', LEDGER, counter, '1')) end
      writes[#writes + 1], writes[#writes + 2] = counter, false
    end
    token = math.max(token, floor + 1)
    local text = format('%d', token)
    for i = 2, #writes, 2 do writes[i] = text end
    call('HSET', LEDGER, unpack(writes))
  end
  if token > highest then highest = token end
  return token
end
