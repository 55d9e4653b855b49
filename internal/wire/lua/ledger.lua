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
