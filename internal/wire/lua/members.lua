-- The entries of a name beyond its first. Each is a member, with a field of its
-- own, and a numbered cell that lets the members be listed. An entry never moves to
-- another field, so a scan of the ledger finds every entry that was there throughout.

local ONLY = '----' -- a member's id is its owner and this, or its slot if the owner has another entry

local function cellField(record, cell) return format('#%d:', cell) .. record.name end
local function memberField(record, id) return '=' .. id .. record.name end

-- A member's field has the number of its cell, and then its entry.
local function member(record, id)
  local text = record.members > 0 and call('HGET', LEDGER, memberField(record, id))
  if text then return sub(text, 9), tonumber(sub(text, 1, 8), 10) end
end

-- Returns the ids and the entries in the cells from..to.
local function cells(record, from, to)
  local wanted = {}
  for cell = from, to do wanted[#wanted + 1] = cellField(record, cell) end
  if not wanted[1] then return wanted, wanted end
  local ids = call('HMGET', LEDGER, unpack(wanted))
  for i, id in ipairs(ids) do wanted[i] = memberField(record, id) end
  local found = call('HMGET', LEDGER, unpack(wanted))
  for i, text in ipairs(found) do found[i] = sub(text, 9) end
  return ids, found
end

local function isSecond(id) return id ~= INLINE and sub(id, -4) ~= ONLY end

-- Notes the id of an owner's further entry, so that finding it takes no search.
local function noteSecond(record, id)
  local owner = sub(id, 1, -5)
  record.seconds[owner] = record.seconds[owner] or {}
  for _, known in ipairs(record.seconds[owner]) do
    if known == id then return end
  end
  table.insert(record.seconds[owner], id)
end

-- Returns the ids and the entries of the whole record.
local function everyEntry(record)
  local ids, found = { record.first and INLINE or nil }, { record.first or nil }
  for from = 1, record.members, 1024 do
    local pageIds, page = cells(record, from, math.min(from + 1023, record.members))
    local n = #ids
    for i = 1, #page do ids[n + i], found[n + i] = pageIds[i], page[i] end
  end
  record.seconds = {}
  for _, id in ipairs(ids) do
    if isSecond(id) then noteSecond(record, id) end
  end
  return ids, found
end

local function put(record, id, entry, second)
  if id then return save(memberField(record, id), format('%08d', select(2, member(record, id))) .. entry) end
  id = ownerOf(entry) .. (second and format('%04d', slotOf(entry)) or ONLY)
  save(memberField(record, id), format('%08d', record.members + 1) .. entry, cellField(record, record.members + 1), id)
  record.members = record.members + 1
  if second and record.seconds then noteSecond(record, id) end
end

-- Returns the entry that it has removed, if any. The last member takes its cell.
local function remove(record, id)
  local entry, cell = member(record, id)
  if not entry then return end
  local last = cellField(record, record.members)
  if cell < record.members then
    local lastId = call('HGET', LEDGER, last)
    save(cellField(record, cell), lastId, memberField(record, lastId), format('%08d', cell) .. member(record, lastId))
  end
  call('HDEL', LEDGER, memberField(record, id), last)
  record.members = record.members - 1
  return entry
end

local function survey(record)
  local ids, found = everyEntry(record)
  local slots, earliest, disputed, kind = {}, 0, false, nil
  for i, entry in ipairs(found) do
    local limit, expiry = limitOf(entry), expiryOf(entry)
    if expiry < now() then
      entries.remove(record, ids[i])
    else
      local clashes = kind and (limit == 0 or limit ~= kind or limit > 0 and slots[slotOf(entry) + 1] == '1')
      disputed, kind = disputed or clashes or isSecond(ids[i]), limit
      if limit > 0 then
        for slot = #slots + 1, slotOf(entry) do slots[slot] = '0' end
        slots[slotOf(entry) + 1], earliest = '1', earliest == 0 and expiry or math.min(earliest, expiry)
      end
    end
  end
  record.slots, record.earliest, record.disputed = table.concat(slots), earliest, disputed
  record.surveyed = true
end

local function addOwn(record, owner, ids, own)
  if record.disputed and not record.seconds then everyEntry(record) end
  for _, id in ipairs({ owner .. ONLY, unpack(record.seconds and record.seconds[owner] or {}) }) do
    local entry = member(record, id)
    if entry then ids[#ids + 1], own[#own + 1] = id, entry end
  end
end

-- So that no script runs long, this may return an expired entry after dropping many.
local function other(record, owner)
  local last = record.members
  for cell = last, 1, -1 do
    local id = call('HGET', LEDGER, cellField(record, cell))
    local entry = member(record, id)
    if expiryOf(entry) < now() and cell > last - 128 then
      entries.remove(record, id)
    elseif ownerOf(entry) ~= owner then
      return entry
    end
  end
end

return { cells = cells, put = put, remove = remove, survey = survey, addOwn = addOwn, other = other }
