-- Passing a lease from a detached owner, op.gone, to a new one.
--
-- A swap marks the old owner as revoked, so that its voucher is spent. Until the
-- new owner renews or releases, a note lets the swap be taken back. The note has
-- the old entry's expiry, the new owner, and then the rest of the old entry.

local function swapNote(op) return call('HGET', LEDGER, '~s' .. op.gone) or '' end
local function swappedTo(note) return sub(note, 14, 35) end

-- Puts an entry in the place of owner's, which keeps the name held throughout.
local function replace(record, owner, entry)
  local id = entries.of(record, owner)[1]
  if id == INLINE then return entries.put(record, id, entry) end
  entries.put(record, nil, entry)
  entries.remove(record, id)
  setSlot(record, entry, '1')
end

-- Grants the names to holder, ahead of the queue, if op.gone has them all.
-- Replies as acquire does, or with the code of why op.gone does not count.
function verbs.resume(op, from, to, holder)
  if not voting then return NO_VOTE end
  local owner, note = sub(holder, 1, 22), swapNote(op)
  local repeated = swappedTo(note) == owner
  if note ~= '' and not repeated then return { 'held', swappedTo(note), 0 } end
  if not repeated and entries.isRevoked(op.gone) then return REVOKED end

  local before
  for i = from, to do
    local record = open(i)
    entries.survey(record)
    before = select(2, entries.of(record, repeated and owner or op.gone))[1]
    if not before or expiryOf(before) < now() or limitOf(before) ~= op.limit or slotOf(before) ~= op.slot then return ABSENT end
    if record.disputed or foreignValue(i) then return TAKEN end
  end

  local token = tokenOf(before)
  if not repeated then
    token = op.limit == SHARED and 0 or nextToken(from, to)
    entries.markRevoked(op.gone, expiryOf(before))
    save('~s' .. op.gone, sub(before, 1, 13) .. owner .. sub(before, 14))
    local entry = format('%013dg%04d%04d%016d', now() + op.ttl, op.limit, op.slot, token) .. holder
    for i = from, to do
      replace(entries.open(i), op.gone, entry)
      if hasPlainKeys then pcall(guard, first[i] or i, op.ttl) end
      tellWatchers(entries.open(i))
    end
  end
  return op.slot == 0 and token or { 'slot', token, op.slot }
end

-- Takes back the swap of a resume that failed. Its value is a token and the new owner.
function verbs.restore(op, from, to, grant)
  if not voting and not quarantined then return OK end
  local owner, note = sub(grant, 17), swapNote(op)
  local ours = swappedTo(note) == owner
  if ours then call('HDEL', LEDGER, '~s' .. op.gone, '~x' .. op.gone) end
  for i = from, to do
    local record = open(i)
    if ours and not record.disputed and entries.of(record, owner)[1] then
      replace(record, owner, sub(note, 1, 13) .. sub(note, 36))
    elseif select(3, removeOwner(record, owner)) then
      wake(record, op, '')
    end
  end
  if quarantined or copier then noteReleased(grant) end
  return OK
end
