-- The entries of a name, in general. The first is kept in the name's own field,
-- and members.lua has the others.
--
-- Unless a record is disputed, its entries are all of one kind and in different
-- slots. Only a copy from other nodes can bring entries that exclude each other.

local SHARED, INLINE = -1, '' -- the second is the id of a record's first entry
local entries = { INLINE = INLINE }

local function expiryOf(entry) return tonumber(sub(entry, 1, 13), 10) end
local function limitOf(entry) return tonumber(sub(entry, 15, 18), 10) end
local function slotOf(entry) return tonumber(sub(entry, 19, 22), 10) end
local function tokenOf(entry) return tonumber(sub(entry, 23, 38), 10) end
local function ownerOf(entry) return sub(entry, 39, 60) end
entries.expiryOf, entries.limitOf, entries.slotOf, entries.ownerOf = expiryOf, limitOf, slotOf, ownerOf

local function setSlot(record, entry, state)
  if limitOf(entry) <= 0 then return end
  local slot = slotOf(entry)
  local slots = record.slots .. string.rep('0', slot + 1 - #record.slots)
  record.slots = sub(slots, 1, slot) .. state .. sub(slots, slot + 2)
  if state == '1' and (record.earliest == 0 or expiryOf(entry) < record.earliest) then record.earliest = expiryOf(entry) end
end

local opened, byPosition = {}, {}

-- At is the name's position in the batch, if it has one.
local function parse(name, text, at)
  local record = {
    name = name, at = at, stored = text, first = text ~= '' and text, members = 0,
    slots = '', -- for a semaphore, a 1 for each slot that is taken
    earliest = 0, -- no slot's entry expires before this
    queue = '', watchers = '', prunedAt = 0,
  }
  if sub(text, 1, 1) == '+' then
    local bar = string.find(text, '|', 1, true)
    local members, disputed, earliest, prunedAt, slots, queueAt = match(text, '^%+(%d+) (%d) (%d+) (%d+) (%d*) ()')
    local space = string.find(text, ' ', queueAt, true)
    record.members, record.disputed, record.slots = tonumber(members), disputed == '1', slots
    record.earliest, record.prunedAt = tonumber(earliest), tonumber(prunedAt)
    record.queue, record.watchers = sub(text, queueAt, space - 1), sub(text, space + 1, bar - 1)
    record.first = bar < #text and sub(text, bar + 1)
  elseif record.first then
    setSlot(record, text, '1')
  end
  opened[#opened + 1] = record
  return record
end

-- Returns the record of the name at a position, for this batch to work on.
function entries.open(position)
  local at = first[position] or position
  -- Until saveAll, the name's text is one that no short path takes.
  if not byPosition[at] then byPosition[at], texts[at] = parse(names[at], texts[at] or '', at), '+' end
  return byPosition[at]
end

-- Returns the record of a name that is not the batch's own.
function entries.openOutside(name) return parse(name, call('HGET', LEDGER, ':' .. name) or '') end

local function recordText(record)
  if record.members == 0 and record.queue == '' and record.watchers == '' then return record.first end
  return format('+%d %d %d %d ', record.members, record.disputed and 1 or 0, record.earliest, record.prunedAt)
    .. record.slots .. ' ' .. record.queue .. ' ' .. record.watchers .. '|' .. (record.first or '')
end

-- Hands the batch's own records to commit.lua, and writes the others that have changed.
function entries.saveAll()
  for _, record in ipairs(opened) do
    local text = recordText(record)
    if record.at then
      texts[record.at] = text
    elseif not text then
      call('HDEL', LEDGER, ':' .. record.name)
    elseif text ~= record.stored then
      save(':' .. record.name, text)
    end
  end
end

function entries.size(record) return record.members + (record.first and 1 or 0) end

local loadedMembers
local function members()
  loadedMembers = loadedMembers or (function()
    --#include members.lua
  end)()
  return loadedMembers
end
entries.members = members

-- Replaces the entry with the given id, or adds one if id is nil. An owner has a
-- second entry only if a copy found it in another slot.
function entries.put(record, id, entry, second)
  setSlot(record, entry, '1')
  if id == INLINE or not id and not record.first and not second then
    record.first = entry
  else
    members().put(record, id, entry, second)
  end
end

function entries.remove(record, id)
  local entry = record.first
  if id == INLINE then record.first = false else entry = members().remove(record, id) end
  if not entry then return end
  setSlot(record, entry, '0')
  if entries.size(record) == 0 then
    record.slots, record.earliest, record.disputed = '', 0, false
    if plain[record.at] == HELD then plain[record.at] = true end
  end
end

-- Drops the entries that have expired, and works out the slots and any dispute
-- anew. That reads every entry, so it is done once a batch at most, and only when it can change something.
function entries.survey(record)
  if not record.surveyed and (record.disputed or record.earliest ~= 0 and record.earliest < now()) then members().survey(record) end
end

-- Returns the ids and the entries that owner has, expired or not.
function entries.of(record, owner)
  local ids, own = {}, {}
  if record.first and ownerOf(record.first) == owner then ids[1], own[1] = INLINE, record.first end
  if record.members > 0 and (not own[1] or record.disputed) then members().addOwn(record, owner, ids, own) end
  return ids, own
end

-- Returns some entry that is not owner's, and drops expired ones on the way.
function entries.other(record, owner)
  if record.first and expiryOf(record.first) < now() then entries.remove(record, INLINE) end
  if record.first and ownerOf(record.first) ~= owner then return record.first end
  return record.members > 0 and members().other(record, owner) or nil
end

-- Returns an entry that keeps owner from holding the name under this limit.
function entries.rival(record, limit, owner)
  entries.survey(record)
  local other = entries.other(record, owner)
  return other and (record.disputed or limit == 0 or limitOf(other) ~= limit) and other
end

-- Returns the first free slot from start on, going round. There must be one.
local function freeSlot(record, start, limit)
  local slots = sub(record.slots .. string.rep('0', limit - #record.slots), 1, limit)
  return (string.find(slots, '0', start + 1, true) or string.find(slots, '0', 1, true)) - 1
end
