-- What acquire and release need for a name that is in use.

local OK = 0
local verbs = {}

local function open(position)
  local record = entries.open(position)
  queue.prune(record)
  return record
end

local function foreignValue(position)
  local value = plain[first[position] or position]
  return value ~= true and value ~= HELD and value
end

-- Calls change with the record of each of the names from..to, until it returns
-- something. Most names of a set have the same text, so those take the first one's result.
local function eachRecord(from, to, change)
  if from == to then return change(open(from)) end
  local changed = {}
  for i = from, to do
    local at = first[i] or i
    local before = not foreignValue(i) and (texts[at] or '')
    local like = changed[before]
    if like then
      texts[at] = like.text
      if not like.first and plain[at] == HELD then plain[at] = true end
    else
      local record = open(i)
      local stop = change(record)
      if stop then return stop end
      -- A text says nothing of members, nor of a record that was open already.
      if before and record.members == 0 and (sub(before, 1, 1) ~= '+' or sub(before, 1, 3) == '+0 ') then
        changed[before], record.text = record, recordText(record)
      end
    end
  end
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
  local owner, blocked = sub(holder, 1, 22), nil
  local refusal = eachRecord(from, to, function(record)
    blocked = record
    return obstacle(record, op, owner)
  end)
  if not refusal then
    if op.limit <= 0 then return nil, 0 end
    local record = open(from)
    local _, own = entries.of(record, owner)
    return nil, own[1] and slotOf(own[1]) or freeSlot(record, op.slot, op.limit)
  end

  refusal[4], refusal[5] = lastNumber(blocked), op.ticket and rankOf(blocked.queue, op.ticket) or 0
  if op.life or op.yields or not op.ticket and to > from then
    eachRecord(from, to, function(record)
      if not op.ticket then
        refusal[4] = math.max(refusal[4], lastNumber(record))
      elseif op.yields and record ~= blocked then
        leave(record, op)
      elseif op.life then
        queue.set(record, op.ticket, op.life)
      end
    end)
  end
  return refusal
end

local function grant(op, from, to, entry)
  eachRecord(from, to, function(record)
    entries.put(record, entries.of(record, ownerOf(entry))[1], entry)
    if op.ticket then queue.set(record, op.ticket) end
    tellWatchers(record)
  end)
end

-- Raises the counters of the names from..to.
local function lift(from, to, token)
  local wanted, tokens, text = {}, {}, format('%d', token)
  for i = from, to do wanted[#wanted + 1], tokens[#tokens + 1] = sub(counters, 5 * i - 4, 5 * i), text end
  --#include raise.lua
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

-- Takes owner off one name, and returns whether its entry there had the token.
local function vacate(op, record, owner, token)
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
  return entry and tokenOf(entry) == token
end

local function noteReleased(grant)
  save('~g' .. sub(grant, 17), format('%013d', now() + 60000))
end

-- Takes grant, which is a token and an owner, off the names. With a TTL, its
-- entries stay for that long. Returns OK.
function verbs.release(op, from, to, grant)
  if not voting and not quarantined then return OK end
  local token, owner, known = tonumber(sub(grant, 1, 16), 10), sub(grant, 17), true
  local function change(record) known = vacate(op, record, owner, token) and known end
  if op.ttl == '0' then
    eachRecord(from, to, change)
  else
    for i = from, to do change(open(i)) end -- each plain key has to be shortened too
  end
  if token > 0 and not known then lift(from, to, token) end
  if (quarantined or copier) and op.ttl == '0' then noteReleased(grant) end
  return OK
end

-- Takes op's ticket out of the names' queues. Returns OK.
function verbs.leave(op, from, to)
  if voting or quarantined then eachRecord(from, to, function(record) leave(record, op) end) end
  return OK
end
