-- The usual renewal: the name's only entry is live and just as the lease has it,
-- so only its expiry moves. Returns 0. Every other case is left to renewal.lua.
local anyRevoked = call('HGET', LEDGER, '~revoked')

function prolong(op, from, to, value)
  if not op.kind then
    op.kind = format('%04d%04d', op.limit, op.slot)
    op.expiry, op.now = format('%013d', now() + op.ttl), format('%013d', now())
  end
  local position = first[from] or from
  local entry, waiters = texts[position], ''
  -- A record that has waiters, but no further entries, ends with its entry.
  if entry and sub(entry, 1, 1) == '+' then
    local bar = sub(entry, 1, 5) == '+0 0 ' and string.find(entry, '|', 1, true)
    waiters, entry = bar and sub(entry, 1, bar), bar and sub(entry, bar + 1)
  end
  local expiry = entry and sub(entry, 1, 13)
  local rest, general = op.kind .. value, contention and contention.verbs.renew
  local usual = voting and from == to and not op.gone and not op.life
    and entry and sub(entry, 15) == rest and op.now <= expiry and expiry <= op.expiry
    and (not hasPlainKeys or plain[position] == HELD)
    and not (anyRevoked or general and contention.entries.isRevoked(sub(value, 17, 38)))
  if not usual then return general and general(op, from, to, value) end

  if hasPlainKeys then call('PEXPIRE', names[position], op.ttl) end
  texts[position] = waiters .. op.expiry .. 'r' .. rest
  return 0
end
