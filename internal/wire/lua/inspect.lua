-- Reading. Nothing here writes, unless a watcher brings a ticket to leave behind.

local OK, NO_VOTE = 0, -1
local PAGE = 256 -- of fields, which bounds how long a script runs
local marked = voting or quarantined

-- Returns an entry as other nodes and clients take it: with the time that it
-- has left in place of its expiry.
local function exported(entry) return format('%013d', entries.expiryOf(entry) - now()) .. sub(entry, 14) end

-- Returns a name's holders and the number of its waiters. Many holders take
-- several calls: each gives the cell that the next is to pass as its value.
function verbs.inspect(op, from, _, lastCell)
  if not marked then return NO_VOTE end
  local name, record = names[from], entries.open(from)
  if op.life then
    queue.prune(record)
    queue.set(record, op.ticket, op.life)
  end

  -- Members only ever move to lower cells, so going down misses none.
  local to = math.min(tonumber(lastCell) or record.members, record.members)
  local rest = math.max(0, to - 4 * PAGE)
  local _, found = entries.members().cells(record, rest + 1, to)
  if record.first and lastCell == '' then table.insert(found, record.first) end
  local holders, revoked = {}, {}
  for _, entry in ipairs(found) do
    if entries.expiryOf(entry) >= now() then
      table.insert(holders, exported(entry))
      if entries.isRevoked(entries.ownerOf(entry)) then table.insert(revoked, entries.ownerOf(entry)) end
    end
  end

  local waiters = 0
  for at = 1, #record.queue, queue.ROW do
    if queue.alive(sub(record.queue, at, at + queue.ROW - 1)) then waiters = waiters + 1 end
  end
  local value = plain[record.at] or hasPlainKeys and call('EXISTS', name) == 1 and '' -- MGET hides data of another type
  local foreign = value and value ~= true and value ~= HELD and { redis.sha1hex(value), call('PTTL', name) } or {}
  return { 'view', holders, revoked, waiters, rest, foreign }
end

-- Calls visit with each field on one page of the ledger, its text, and the name
-- and entry in it, if any. Returns the cursor of the next page.
local function eachField(cursor, size, visit)
  local page = call('HSCAN', LEDGER, cursor, 'COUNT', format('%d', size))
  for i = 1, #page[2], 2 do
    local field, text = page[2][i], page[2][i + 1]
    local kind = sub(field, 1, 1)
    if kind == ':' then
      local entry = sub(text, 1, 1) == '+' and sub(text, string.find(text, '|', 1, true) + 1) or text
      visit(field, text, sub(field, 2), entry ~= '' and entry)
    elseif kind == '=' then
      visit(field, text, sub(field, 28), sub(text, 9))
    elseif kind == '~' then
      visit(field, text)
    end
  end
  return page[1]
end

-- Returns one page of the entries that last for over op.ttl, each after its name,
-- and of the revoked owners. A limit sets the size of the page.
function verbs.scan(op, _, _, cursor)
  if not marked then return NO_VOTE end
  local found, revoked = {}, {}
  cursor = eachField(cursor, op.limit > 0 and op.limit or PAGE, function(field, text, name, entry)
    if entry and entries.expiryOf(entry) >= now() + op.ttl then
      found[#found + 1], found[#found + 2] = name, exported(entry)
    elseif sub(field, 1, 2) == '~x' and entries.expiryOf(text) >= now() then
      table.insert(revoked, exported(text) .. sub(field, 3))
    end
  end)
  return { 'page', cursor, found, revoked, math.max(floor, highest, stored[2] or 0) }
end

-- Returns those of the comma-separated commands that the user may not run, and
-- the error that a write would meet. Neither changes anything.
function verbs.rights(_, _, _, commands)
  local denied = {}
  for command in string.gmatch(redis.acl_check_cmd and commands or '', '[^,]+') do
    local words = {}
    for word in string.gmatch(command, '%S+') do table.insert(words, word == 'KEY' and LEDGER or word) end
    local known, allowed = pcall(redis.acl_check_cmd, unpack(words))
    if known and not allowed then table.insert(denied, words[1]) end
  end
  local write = redis.pcall('HINCRBY', LEDGER, 'floor', 'nothing')
  -- A server that takes writes gets as far as finding that this is no number.
  return { 'rights', denied, string.find(write.err, 'not an integer', 1, true) and '' or write.err }
end
