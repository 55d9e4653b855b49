-- Grants all the names to holder, which is an owner and its description, or none.
-- Returns the token, with the slot if it is not zero; or else what is in the way.
--
-- An entry is one owner's hold on a name:
--   expiry (13 digits), origin (1), limit (4), slot (4), token (16), owner (22), description
-- A name that is not simply free is left to contention.lua.
function acquire(op, from, to, holder)
  local NO_VOTE, SHARED = -1, -1
  if not voting then return NO_VOTE end

  local slot, free = op.slot, true
  for i = from, to do
    local at = first[i] or i
    local key = plain[at]
    if texts[at] or key and key ~= true and key ~= HELD then free = false end
  end
  if not free then
    if not contention then return end
    local refusal
    refusal, slot = contention.admit(op, from, to, holder)
    if refusal then return refusal end
  end

  if full then return { 'error', full } end -- as it would have got by itself
  if hasPlainKeys then
    for i = from, to do
      if not guard(first[i] or i, op.ttl) then return { 'conflict', 'type', names[i] } end
    end
  end
  local token, head = op.limit == SHARED and 0 or nextToken(from, to), op.head
  if not head or op.limit > 0 then -- all the batch's entries start alike, but for their slots
    head = format('%013dg', now() + op.ttl) .. (op.limit == 0 and '00000000' or format('%04d%04d', op.limit, slot))
    op.head = head
  end
  local entry = head .. format('%016d', token) .. holder
  if free then
    for i = from, to do texts[first[i] or i] = entry end
  else
    contention.grant(op, from, to, entry)
  end
  return slot == 0 and token or { 'slot', token, slot }
end
