-- Removing what has expired.

local inBatch, outside = {}, {}
for i = 1, nameCount do inBatch[names[i]] = i end

-- Opens a name that need not be one of the batch's own.
local function openAny(name)
  if inBatch[name] then return entries.open(inBatch[name]) end
  outside[name] = outside[name] or entries.openOutside(name)
  return outside[name]
end

-- Removes what has expired on the next page of the ledger. Returns GO_ON if that
-- was so much that the client should go on. Otherwise all clients together get ten
-- pages a second, and the third to ask for one page learns that it is CROWDED.
function verbs.sweep()
  local GO_ON, CROWDED = 1, 2
  if not marked then return NO_VOTE end
  local cursor, restUntil, askedAgain = match(call('HGET', LEDGER, 'sweep') or '0 0', '^(%d+) (%d+)(%+?)$')
  if tonumber(restUntil) > now() and tonumber(restUntil) <= now() + 100 then
    if askedAgain ~= '' then return CROWDED end
    save('sweep', cursor .. ' ' .. restUntil .. '+')
    return OK
  end

  local dead, removed = {}, 0
  cursor = eachField(cursor, PAGE, function(field, text, name, entry)
    local expired = (entry or not name) and entries.expiryOf(entry or text) < now()
    if inBatch[name] then return end
    if expired and (not name or text == entry) then
      table.insert(dead, field)
    elseif name and sub(field, 1, 1) == '=' then
      if expired then entries.remove(openAny(name), sub(field, 2, 27)) end
    elseif name and text ~= entry then
      local record = openAny(name)
      if expired and record.first then entries.remove(record, entries.INLINE) end
      queue.prune(record)
      expired = expired or entries.size(record) == 0 and record.queue == '' and record.watchers == ''
    end
    if expired then removed = removed + 1 end
  end)
  for from = 1, #dead, 1024 do
    local to = math.min(from + 1023, #dead)
    call('HDEL', LEDGER, unpack(dead, from, to))
    -- Redis moves a hash to a smaller table one step for each field that is looked
    -- up. The deletions alone would end before it could free the large one.
    call('HMGET', LEDGER, unpack(dead, from, to))
  end

  local more = removed >= PAGE / 16
  save('sweep', cursor .. format(' %d', more and 0 or now() + 100))
  return more and GO_ON or OK
end
