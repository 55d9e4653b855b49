-- Writing a lease's entries again, and revoking it.

local NO_VOTE, CARRIED, ABSENT, TAKEN, REVOKED = -1, -2, -3, -4, -5

function entries.slotTaken(record, slot) return sub(record.slots, slot + 1, slot + 1) == '1' end

local anyRevoked
function entries.isRevoked(owner)
  if anyRevoked == nil then anyRevoked = call('HGET', LEDGER, '~revoked') end
  return anyRevoked and tonumber(call('HGET', LEDGER, '~x' .. owner) or '0', 10) >= now()
end

-- Makes a field that holds only a time last until at least expiry.
function entries.keepUntil(field, expiry)
  if expiry > tonumber(call('HGET', LEDGER, field) or '0', 10) then save(field, format('%013d', expiry)) end
end

-- Removes for good the owner whose lease was resumed, also where the node missed that.
function entries.retire(record, owner)
  local entry = select(3, removeOwner(record, owner))
  if entry then entries.markRevoked(owner, expiryOf(entry)) else call('HDEL', LEDGER, '~s' .. owner) end
  return entry
end

-- Writes a lease's entries for op.ttl from now. Its value is the token, the owner
-- and the description. Renew needs the entries to be there, plant does not, and
-- confirm needs them to be granted here, with no higher token.
local function renew(op, from, to, value)
  if not voting and (not quarantined or op.verb == 'confirm') then return NO_VOTE end
  local token, owner = tonumber(sub(value, 1, 16), 10), sub(value, 17, 38)
  if entries.isRevoked(owner) then return REVOKED end

  local reply = quarantined and CARRIED or OK
  local refusal = eachRecord(from, to, function(record)
    if foreignValue(record.at) then return TAKEN end
    if op.gone then entries.retire(record, op.gone) end
    -- A slot that the majority did not pick protects nothing, and keeps others out.
    local _, entry, stray = removeOwner(record, owner, op.slot)
    if stray then wake(record, op, '') end
    local rival = entries.rival(record, op.limit, owner)
    if not entry and (rival or op.limit > 0 and entries.slotTaken(record, op.slot)) then return TAKEN end
    if not entry and voting and op.verb ~= 'plant' then return ABSENT end
    -- Every earlier holder of the name got less from this node than the owner
    -- did, so a token that is no lower is new here as well.
    if op.verb == 'confirm' and (rival or sub(entry, 14, 14) ~= 'g' or tokenOf(entry) > token) then return TAKEN end
    if rival then reply = CARRIED end
  end)
  if refusal then return refusal end

  local origin, tokenIsNew = op.verb == 'confirm' and 'g' or 'r', false
  eachRecord(from, to, function(record)
    local id, entry = removeOwner(record, owner, op.slot)
    local expiry = math.max(now() + op.ttl, entry and expiryOf(entry) or 0)
    entries.put(record, id, format('%013d%s%04d%04d', expiry, origin, op.limit, op.slot) .. value)
    if not entry or tokenOf(entry) ~= token then
      tokenIsNew = true
      tellWatchers(record)
    end
  end)
  if hasPlainKeys then
    for i = from, to do pcall(guard, first[i] or i, op.ttl) end -- a full server may refuse a key that was lost
  end
  if tokenIsNew and token > 0 then lift(from, to, token) end
  if op.life then entries.keepUntil('~long', now() + op.ttl) end
  return reply
end
verbs.renew, verbs.plant, verbs.confirm = renew, renew, renew

function entries.markRevoked(owner, expiry)
  entries.keepUntil('~x' .. owner, expiry)
  entries.keepUntil('~revoked', expiry)
  anyRevoked = true
  call('HDEL', LEDGER, '~s' .. owner) -- see handover.lua
end

-- Keeps owner from renewing, and ends its entry within op.ttl. Returns OK.
function verbs.revoke(op, from, _, owner)
  if not voting and not quarantined then return NO_VOTE end
  local record = open(from)
  entries.markRevoked(owner, now() + op.ttl)
  shorten(record, owner, tonumber(op.ttl))
  tellWatchers(record)
  return OK
end
