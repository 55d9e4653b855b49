-- Where a holder sits. An exclusive one is the value of the name's key. Readers
-- and semaphore holders form a group: the key then holds only the group's tag,
-- which keeps everyone else out, and each holder is an entry of the index.
--
-- A holder's value starts with its owner and ends with its token.

local OWNER_TAG, GROUP_TAG, SHARED = 'rl1:', 'rl1*', 'rl1*-1'
local OTHER_TYPE = 'rl1?' -- stands for the value of a key that is no string

local function drop(name) value[name] = false end

local function put(name, v, ttl)
  call('SET', name, v, 'PX', ttl)
  value[name] = v
end

local function ownerOf(v) return sub(v, 1, 26) end
local function tokenOf(v) return tonumber(sub(v, -16), 10) end
local function isGroup(v) return sub(v, 1, 4) == GROUP_TAG end
local function seat(slot) return format('%s%04d', SEAT, slot) end

-- Returns the name's value, after the dead have been cleared away.
local function current(name)
  if busy[name] then sweep() end
  local v = value[name]
  if v and isGroup(v) then
    if not mayHave(name, HOLDER) then doubt(name, HOLDER) end -- the summary may have been evicted
    summarize(name) -- holders sort first, so an exact summary shows if any is left
    if not mayHave(name, HOLDER) then drop(name) end
  end
  return value[name]
end

-- Returns the value and the slot that owner has on name.
local function own(name, op, owner)
  if not op.group then
    local v = value[name]
    return v and ownerOf(v) == owner and v, 0
  end
  local entry = first(name, HOLDER .. owner)
  if entry then return sub(entry, 2, -5), tonumber(sub(entry, -4), 10) end
end

-- Returns the value that keeps owner's kind of lock off the name.
local function rival(name, op, owner)
  local v = current(name)
  return v and v ~= op.group and ownerOf(v) ~= owner and v
end

local function seatTaken(name, op, owner)
  local entry = op.limit > 0 and first(name, seat(op.slot))
  return entry and sub(entry, 6) ~= owner
end

-- Returns the first free slot from op.slot on, going round. There must be one.
local function freeSlot(name, op)
  local slot = op.slot
  while true do
    local from = slot
    for _, entry in ipairs(list(name, seat(slot), SEAT .. END, '32')) do
      if tonumber(sub(entry, 2, 5), 10) == slot then slot = slot + 1 end
    end
    if slot >= op.limit then
      slot = 0
    elseif slot < from + 32 then
      return slot
    end
  end
end

local function holderEntry(v, slot) return HOLDER .. v .. format('%04d', slot) end

local function leaveGroup(name, op, v, slot)
  remove(name, holderEntry(v, slot))
  if op.limit > 0 then remove(name, seat(slot) .. ownerOf(v)) end
end

-- Makes v a holder for op.ttl, in place of its owner's earlier value.
local function occupy(name, op, v, slot)
  if not op.group then
    -- PEXPIRE works on a full server, and lets the SET after it through.
    if value[name] then call('PEXPIRE', name, op.ttl) end
    if value[name] ~= v then put(name, v, op.ttl) end
    return
  end
  if value[name] then
    call('PEXPIRE', name, digits(math.max(call('PTTL', name), tonumber(op.ttl))))
  else
    put(name, op.group, op.ttl)
  end
  local old, oldSlot = own(name, op, ownerOf(v))
  if old and (old ~= v or oldSlot ~= slot) then leaveGroup(name, op, old, oldSlot) end
  add(name, holderEntry(v, slot), op.ttl)
  if op.limit > 0 then add(name, seat(slot) .. ownerOf(v), op.ttl) end
end

local function vacate(name, op, v, slot)
  if not op.group then return drop(name) end
  leaveGroup(name, op, v, slot)
  current(name)
end
