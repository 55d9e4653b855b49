-- Reading. Nothing here writes, unless the caller brings a ticket to leave behind.

local function living(name, prefix)
  local entries = {}
  for _, entry in ipairs(list(name, prefix, prefix .. END)) do
    if timeLeft(name, entry) > 0 then entries[#entries + 1] = entry end
  end
  return entries
end

local function inspect(op, k)
  if not voting and not quarantined then return NO_VOTE end
  local name, v = keys[k], value[keys[k]]
  if op.life then pcall(add, name, op.ticket, op.life) end -- on a full node, the watcher polls

  local limit, holders = 0, {}
  local function show(holder, slot, left)
    holders[#holders + 1] = { holder, slot, left, first(name, REVOKED .. ownerOf(holder)) and 1 or 0 }
  end
  if v and isGroup(v) then
    limit = tonumber(sub(v, 5))
    for _, entry in ipairs(living(name, HOLDER)) do
      show(sub(entry, 2, -5), tonumber(sub(entry, -4), 10), timeLeft(name, entry))
    end
  elseif v then
    -- Another program's value may be large or secret.
    show(sub(v, 1, 4) == OWNER_TAG and v or redis.sha1hex(v), 0, call('PTTL', name))
  end
  return { 'view', limit, #living(name, READER) + #living(name, WRITER), holders }
end

-- Clients that lock enrol the list of their nodes under the empty name, which
-- nobody can lock: an entry is ROSTER, the list, a space and the client.
local ROSTER = 'v'

local function rosters()
  local distinct, from = {}, ROSTER
  while true do
    local entry = list('', from, ROSTER .. END, '1')[1]
    if not entry then return distinct end
    from = entry .. ' '
    if timeLeft('', entry) > 0 then
      distinct[#distinct + 1] = match(entry, '^.(%S*)')
      from = ROSTER .. distinct[#distinct] .. '!'
    end
  end
end

local function probe(op, _, entry)
  if op.life and (voting or quarantined) then
    -- A full node must still answer.
    pcall(sweep)
    pcall(add, '', ROSTER .. entry, op.life)
  end
  local evidence = quarantined and facts ~= '' and redis.pcall('INFO', 'commandstats')
  return { 'probe', rosters(), facts .. (type(evidence) == 'string' and evidence or '') }
end

local function withdraw(_, _, entry)
  remove('', ROSTER .. entry)
  return OK
end

-- Returns those of the comma-separated commands that the user may not run.
local function rights(_, _, commands)
  local denied = {}
  for command in string.gmatch(redis.acl_check_cmd and commands or '', '[^,]+') do
    local words = {}
    for word in string.gmatch(command, '%S+') do words[#words + 1] = word end
    if not redis.acl_check_cmd(unpack(words)) then denied[#denied + 1] = words[1] end
  end
  return { 'rights', denied }
end
