-- KEYS: the hash of marks, then each command's first key.
-- ARGV: the name's id, its counter, the token, the time, the cutoff for pruning,
--       then each command as its length and its words.
-- Reply: {'ok', reply...}, {'failed', reply..., message}, {'stale', mark} or {'format', format}.
-- Tokens stay strings: Lua would print only 14 of their digits.
local marks, id, counter, token, now, cutoff = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]

local function parse(mark)
  return string.match(mark, '^(%d+) (%d+) (%d+)$')
end

-- Each new name examines four fields, so at most about a quarter are overdue.
local function prune()
  local sample = redis.call('HRANDFIELD', marks, 4, 'WITHVALUES')
  for i = 1, #sample, 2 do
    local old, used, itsCounter = parse(sample[i + 1])
    if old and tonumber(used) < tonumber(cutoff) then
      local floor = redis.call('HGET', marks, itsCounter)
      if not floor or tonumber(floor) < tonumber(old) then
        redis.call('HSET', marks, itsCounter, old)
      end
      redis.call('HDEL', marks, sample[i])
    end
  end
end

local format, mark, floor = unpack(redis.call('HMGET', marks, 'format', id, counter))
if format and format ~= '1' then
  return {'format', format}
end

local seen, used = floor, nil
if mark then
  seen, used = parse(mark)
  if not seen then
    return redis.error_reply('ERR the mark in ' .. marks .. ' is damaged')
  end
end
if seen and tonumber(token) < tonumber(seen) then
  return {'stale', seen}
end

if not format then
  redis.call('HSET', marks, 'format', '1')
elseif not mark then
  prune()
end
if seen ~= token or used ~= now then
  redis.call('HSET', marks, id, token .. ' ' .. now .. ' ' .. counter)
end

local replies, at = {'ok'}, 6
while at <= #ARGV do
  local last = at + tonumber(ARGV[at])
  local reply = redis.pcall(unpack(ARGV, at + 1, last))
  if type(reply) == 'table' and reply.err then
    replies[1], replies[#replies + 1] = 'failed', reply.err
    break
  end
  replies[#replies + 1] = reply or false
  at = last + 1
end
return replies
