-- Copying other nodes' entries onto this one. Each operation names the marker
-- that the copy is for, in op.ticket, and does nothing under another.

local TAKEN = -4
local CLAIM_LIFE = 2000

local function sameMarker(op)
  marker = marker or call('HGET', LEDGER, 'marker') or ''
  return marked and match(marker, '^2 (%S+)') == op.ticket
end

-- Makes client the one that copies, unless another is at work. From then on the
-- node notes releases. Returns OK or TAKEN.
function verbs.claim(op, _, _, client)
  if not sameMarker(op) then return TAKEN end
  local left = copier and entries.expiryOf(copier) - now() or 0
  if left > 0 and left <= CLAIM_LIFE and sub(copier, 14) ~= client then return TAKEN end
  copier = format('%013d', now() + CLAIM_LIFE) .. client
  verbs.saveUnstamped('~copier', copier)
  return OK
end

-- Cuts the entries on one page down to op.ttl: those from an old snapshot may
-- have been released since. Returns the next cursor. It takes no names.
function verbs.trim(op, _, _, cursor)
  if not sameMarker(op) or not quarantined then return TAKEN end
  cursor = eachField(cursor, PAGE / 2, function(_, _, name, entry)
    if entry and entries.expiryOf(entry) > now() + op.ttl then
      entries.shorten(openAny(name), entries.ownerOf(entry), tonumber(op.ttl))
    end
  end)
  return { 'page', cursor }
end

-- Adds an entry from another node beside all that is here. An entry that lasts
-- for over op.ttl is a long one. Returns OK or TAKEN.
function verbs.import(op, from, _, copy)
  if not sameMarker(op) then return TAKEN end
  local owner, limit, slot = entries.ownerOf(copy), entries.limitOf(copy), entries.slotOf(copy)
  if call('HGET', LEDGER, '~g' .. owner) then return OK end
  local left = entries.expiryOf(copy)
  if left > tonumber(op.ttl) and entries.isRevoked(owner) then left = tonumber(op.ttl) end
  local expiry = format('%013d', now() + left)

  local record = entries.open(from)
  local rival = entries.rival(record, limit, owner)
  local ids, own = entries.of(record, owner)
  local id, entry
  for i = 1, #own do
    if entries.slotOf(own[i]) == slot then id, entry = ids[i], own[i] end
  end
  if entry and entries.expiryOf(entry) >= now() + left then return OK end
  if not entry and (rival or own[1] or limit > 0 and entries.slotTaken(record, slot)) then record.disputed = true end
  entries.put(record, id, expiry .. (entry and sub(entry, 14) or 'c' .. sub(copy, 15)), own[1])

  local value = plain[record.at]
  if hasPlainKeys and left > 0 and (not value or value == true or value == HELD) then guard(record.at, format('%d', left)) end
  if left > tonumber(op.ttl) then entries.keepUntil('~long', now() + left) end
  return OK
end

-- Adds a revoked owner from another node. Returns OK or TAKEN.
function verbs.importRevoked(op, _, _, copy)
  if not sameMarker(op) then return TAKEN end
  entries.markRevoked(sub(copy, 14), now() + entries.expiryOf(copy))
  return OK
end

-- Ends a copy. The value is the peers' highest token, the list of nodes that they
-- were read for, and whether the node may now vote. Returns OK or TAKEN.
function verbs.copied(op, _, _, value)
  if not sameMarker(op) then return TAKEN end
  local token, list, rejoins = match(value, '^(%d+) (%x+) (%a+)$')
  verbs.lift(op, nil, nil, token)
  save('filled', sub(list .. ' ' .. (call('HGET', LEDGER, 'filled') or ''), 1, 4 * (#list + 1)))
  call('HDEL', LEDGER, '~copier')
  if rejoins == 'true' and quarantined then verbs.rejoin() end
  return OK
end
