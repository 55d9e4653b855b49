-- The two steps of a grant that cannot wait for commit.lua.

-- Makes the plain key of the name at a position last for ttl, which keeps other libraries out.
-- Returns false if the key holds data of another type, which MGET does not show.
function guard(at, ttl)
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
function nextToken(from, to)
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
