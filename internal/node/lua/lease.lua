-- The life of a lease on one node. An operation gets its spec, the position of
-- its names in KEYS and its value. It replies with a token, one of these codes,
-- or a table that starts with a word.

local OK, NO_VOTE, CARRIED, ABSENT, TAKEN, IS_REVOKED = 0, -1, -2, -3, -4, -5
local quarantined = standing == 'quarantined'

local function lift(k, token)
  local counter = counterOf(k)
  if token > (tonumber(call('HGET', COUNTERS, counter)) or 0) then call('HSET', COUNTERS, counter, digits(token)) end
end

-- Takes one value from all the operation's counters.
local function nextToken(op, k)
  local token = 0
  for i = k, k + op.names - 1 do token = math.max(token, increment(counterOf(i), base, start)) end
  if op.names > 1 then
    local fields, text = {}, digits(token)
    for i = 1, op.names do fields[2 * i - 1], fields[2 * i] = counterOf(k + i - 1), text end
    call('HSET', COUNTERS, unpack(fields))
  end
  return token
end

local function heldBy(name, op, v)
  if v == OTHER_TYPE then return { 'conflict', 'type', name } end
  local left = call('PTTL', name)
  if left == -1 then return { 'conflict', 'ttl', name } end
  if not isGroup(v) then
    return { 'held', sub(v, 1, 4) == OWNER_TAG and ownerOf(v) or redis.sha1hex(v), left }
  end
  if op.limit > 0 and v ~= SHARED then return { 'conflict', sub(v, 5), name } end
  return { 'held', ownerOf(sub(first(name, HOLDER), 2)), left }
end

-- Returns the reply that refuses owner the name, if anything is in the way.
local function obstacle(name, op, owner)
  local v = rival(name, op, owner)
  if v and op.gone ~= '' and ownerOf(v) == op.gone then
    drop(name)
  elseif v then
    return heldBy(name, op, v)
  end
  if own(name, op, owner) then return end -- a repeated acquire grants again
  local room = op.limit > 0 and op.limit - count(name, SEAT, SEAT .. END) or 1
  if room <= 0 then return { 'held', '', 0 } end
  local ticket = queuedAhead(name, op, room)
  return ticket and { 'held', ticket, 0 }
end

local function acquire(op, k, head)
  if not voting then return NO_VOTE end
  local lastName = k + op.names - 1
  local refusal
  for i = k, lastName do
    local name = keys[i]
    if op.life then add(name, op.ticket, op.life) end
    refusal = refusal or (value[name] or busy[name]) and obstacle(name, op, ownerOf(head))
  end
  if refusal then
    refusal[4] = 0
    if op.ticket == '' then
      for i = k, lastName do refusal[4] = math.max(refusal[4], lastNumber(keys[i])) end
    end
    return refusal
  end

  local slot = 0
  if op.limit > 0 then
    local _, earlier = own(keys[k], op, ownerOf(head))
    slot = earlier or freeSlot(keys[k], op)
  end
  local token = op.group == SHARED and 0 or nextToken(op, k)
  local v = head .. format('%016d', token)
  for i = k, lastName do
    occupy(keys[i], op, v, slot)
    if busy[keys[i]] then tellWatchers(keys[i]) end
  end
  return slot == 0 and token or { 'slot', token, slot }
end

-- Confirm, renew and plant all write the lease's final value. They differ in
-- what the node must hold already.
local function keep(op, k, v)
  local carrying = quarantined and op.verb ~= 'confirm'
  if not voting and not carrying then return NO_VOTE end
  local owner, token, changed = ownerOf(v), tokenOf(v), false
  for i = k, k + op.names - 1 do
    local name = keys[i]
    if busy[name] and first(name, REVOKED .. owner) then return IS_REVOKED end
    if rival(name, op, owner) then return TAKEN end
    local held, slot = own(name, op, owner)
    -- A slot that the majority did not pick protects nothing, and keeps others out.
    if held and slot ~= op.slot then
      vacate(name, op, held, slot)
      wake(name, op, '')
      held = nil
    end
    if seatTaken(name, op, owner) then return TAKEN end
    if not held and not carrying and op.verb ~= 'plant' then return ABSENT end
    -- Every earlier holder of the name got less from this node than the owner
    -- did, so a token that is no lower is new here as well.
    if op.verb == 'confirm' and tokenOf(held) > token then return TAKEN end
    changed = changed or held ~= v
  end
  for i = 0, op.names - 1 do
    occupy(keys[k + i], op, v, op.slot)
    if changed then
      lift(k + i, token)
      tellWatchers(keys[k + i])
    end
  end
  return carrying and CARRIED or OK
end

-- A release with a TTL leaves the holder in place for that long.
local function release(op, k, v)
  for i = 0, op.names - 1 do
    local name = keys[k + i]
    local held, slot = v, 0
    if value[name] ~= v then held, slot = own(name, op, ownerOf(v)) end
    if held and op.ttl ~= '0' then
      occupy(name, op, held, slot)
    elseif held then
      vacate(name, op, held, slot)
      if busy[name] then
        wake(name, op, op.group and '' or ownerOf(v))
        tellWatchers(name)
      end
    end
    -- A counter that lags would cost the next holder a confirm round.
    if held ~= v and tokenOf(v) > 0 then pcall(lift, k + i, tokenOf(v)) end
  end
  return OK
end

local function revoke(op, k, owner)
  if not voting and not quarantined then return NO_VOTE end
  remove(keys[k], REVOKED .. owner) -- this works on a full server, and lets the rest through
  add(keys[k], REVOKED .. owner, op.ttl)
  tellWatchers(keys[k])
  return OK
end
