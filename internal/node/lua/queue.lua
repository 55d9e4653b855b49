-- The queue serves fairness alone: safety never rests on it.
--
-- A ticket is a kind, a number of 12 digits, a listener of 8 characters and
-- the 12 characters that name its client's channel.

local ONE_SLOT = '+' -- starts the listener of a writer that does not need the whole name

local function place(ticket) return ticket == '' and END or sub(ticket, 2) end

-- Returns a ticket that goes before op's, if such tickets use up the room.
local function queuedAhead(name, op, room)
  local before = place(op.ticket)
  local writers = list(name, WRITER, WRITER .. before, digits(room))
  if writers[room] then return writers[1] end
  for _, ticket in ipairs(writers) do
    if sub(ticket, 14, 14) ~= ONE_SLOT then return ticket end
  end
  return op.group ~= SHARED and list(name, READER, READER .. before, '1')[1]
end

local function lastNumber(name)
  local function number(ticket) return ticket and tonumber(sub(ticket, 2, 13), 10) or 0 end
  return math.max(number(last(name, READER)), number(last(name, WRITER)))
end

local function tellWatchers(name)
  for _, ticket in ipairs(list(name, WATCHER, WATCHER .. END)) do signal(ticket, '') end
end

-- Wakes those whose turn it is after op. If op freed the name of an owner,
-- they may pass that on to nodes which the release has not reached yet.
local function wake(name, op, gone)
  local v = current(name)
  if v and not isGroup(v) then return end
  local writer = first(name, WRITER)
  if op.group ~= SHARED and (not v or v == SHARED) then
    for _, reader in ipairs(list(name, READER, READER .. place(writer or ''))) do signal(reader, gone) end
  end
  if writer and writer ~= op.ticket and (not v or count(name, SEAT, SEAT .. END) < tonumber(sub(v, 5))) then
    signal(writer, gone)
  end
end

local function leave(op, k)
  for i = k, k + op.names - 1 do
    remove(keys[i], op.ticket)
    if busy[keys[i]] and sub(op.ticket, 1, 1) ~= WATCHER then wake(keys[i], op, '') end
  end
  return 0
end
