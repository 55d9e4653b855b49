-- What acquire and release need for a name that is in use.

local OK = 0
local verbs = {}

local function open(position)
  local record = entries.open(position)
  queue.prune(record)
  return record
end

local function inUse(position) return texts[first[position] or position] end

local function foreignValue(position)
  local value = plain[first[position] or position]
  return value ~= true and value ~= HELD and value
end

-- Removes owner's entries, but for one in the slot to keep. Returns the id and
-- the entry of that one, and the last entry removed.
local function removeOwner(record, owner, keep)
  local ids, own = entries.of(record, owner)
  local keptId, kept, removed
  for i, entry in ipairs(own) do
    if slotOf(entry) == keep and expiryOf(entry) >= now() then
      keptId, kept = ids[i], entry
    else
      entries.remove(record, ids[i])
      removed = entry
    end
  end
  return keptId, kept, removed
end

-- Returns the reply that refuses owner the name, if anything is in the way.
local function obstacle(record, op, owner)
  local value = foreignValue(record.at)
  if value then
    local left = call('PTTL', record.name)
    if left == -1 then return { 'conflict', 'ttl', record.name } end
    return { 'held', redis.sha1hex(value), left } -- another program's value may be large or secret
  end

  if op.gone then removeOwner(record, op.gone) end
  local rival = entries.rival(record, op.limit, owner)
  if rival and op.limit > 0 and limitOf(rival) > 0 and limitOf(rival) ~= op.limit and expiryOf(rival) >= now() then
    return { 'conflict', format('%d', limitOf(rival)), record.name }
  elseif rival then
    return { 'held', ownerOf(rival), math.max(1, expiryOf(rival) - now()) }
  end
  if entries.of(record, owner)[1] then return end -- a repeated acquire grants again

  local room = op.limit > 0 and op.limit - entries.size(record) or 1
  if room <= 0 then return { 'held', '', math.max(1, record.earliest - now()) } end
  local ticket = queuedAhead(record, op, room)
  return ticket and { 'held', ticket, 0 }
end

-- Returns a refusal, having queued op's ticket, or else nil and the slot to grant.
local function admit(op, from, to, holder)
  local owner, refusal, blocked = sub(holder, 1, 22), nil, nil
  for i = from, to do
    if inUse(i) or foreignValue(i) then
      blocked = open(i)
      refusal = obstacle(blocked, op, owner)
      if refusal then break end
    end
  end
  if not refusal then
    if op.limit <= 0 then return nil, 0 end
    local record = open(from)
    local _, own = entries.of(record, owner)
    return nil, own[1] and slotOf(own[1]) or freeSlot(record, op.slot, op.limit)
  end

  refusal[4], refusal[5] = lastNumber(blocked), op.ticket and rankOf(blocked.queue, op.ticket) or 0
  for i = from, to do
    if not op.ticket and inUse(i) then
      refusal[4] = math.max(refusal[4], lastNumber(open(i)))
    elseif op.yields and names[i] ~= blocked.name then
      leave(open(i), op)
    elseif op.life then
      queue.set(open(i), op.ticket, op.life)
    end
  end
  return refusal
end

local function grant(op, position, entry)
  local record = entries.open(position)
  entries.put(record, entries.of(record, ownerOf(entry))[1], entry)
  if op.ticket then queue.set(record, op.ticket) end
  tellWatchers(record)
end

-- Raises the counter of the name at position i. One that lags would cost the
-- next holder a confirm round.
local function lift(i, token)
  local counter = sub(counters, 5 * i - 4, 5 * i)
  if token > tonumber(call('HGET', LEDGER, counter) or '0') then save(counter, format('%d', token)) end
  if token > highest then highest = token end
end

-- Makes owner's entries end within ttl.
local function shorten(record, owner, ttl)
  local ids, own = entries.of(record, owner)
  for i, entry in ipairs(own) do
    if expiryOf(entry) > now() + ttl then
      entries.put(record, ids[i], format('%013d', now() + ttl) .. sub(entry, 14))
      if plain[record.at] == HELD and entries.size(record) == 1 then call('PEXPIRE', record.name, format('%d', ttl)) end
    end
  end
  return own[1]
end
entries.shorten = shorten

local function vacate(op, i, grant)
  if not voting and not quarantined then return end
  local record, token, owner = open(i), tonumber(sub(grant, 1, 16), 10), sub(grant, 17)
  -- An attempt that failed gets back the place that it gave up with its grant.
  if op.life then queue.set(record, op.ticket, op.life) end
  if op.gone and entries.retire(record, op.gone) then wake(record, op, '') end
  local entry
  if op.ttl ~= '0' then
    entry = shorten(record, owner, tonumber(op.ttl))
  else
    entry = select(3, removeOwner(record, owner))
    if entry then
      wake(record, op, owner .. format('%04d', slotOf(entry)))
      tellWatchers(record)
    elseif plain[record.at] == HELD and entries.size(record) == 0 then
      plain[record.at] = true
    end
  end
  if token > 0 and (not entry or tokenOf(entry) ~= token) then lift(i, token) end
end

local function noteReleased(grant)
  save('~g' .. sub(grant, 17), format('%013d', now() + 60000))
end

-- Takes grant, which is a token and an owner, off the names. With a TTL, its
-- entries stay for that long. Returns OK.
function verbs.release(op, from, to, grant)
  for i = from, to do vacate(op, i, grant) end
  if (quarantined or copier) and op.ttl == '0' then noteReleased(grant) end
  return OK
end

-- Takes op's ticket out of the names' queues. Returns OK.
function verbs.leave(op, from, to)
  for i = from, to do
    if inUse(i) and (voting or quarantined) then leave(open(i), op) end
  end
  return OK
end
