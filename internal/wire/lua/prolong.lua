-- The usual renewal: the name's only entry is live and just as the lease has it,
-- so only its expiry moves. Returns 0. Every other case is left to renewal.lua.
local anyRevoked = call('HGET', LEDGER, '~revoked')

function prolong(op, from, to, value)
  local position = first[from] or from
  local text, at = texts[position], 1
  -- A record that has waiters, but no further entries, ends with its entry.
  if text and sub(text, 1, 1) == '+' then
    at = sub(text, 1, 5) == '+0 0 ' and string.find(text, '|', 1, true) + 1
    text = at and text
  end
  op.kind = op.kind or format('%04d%04d', op.limit, op.slot)
  op.expiry, op.now = op.expiry or format('%013d', now() + op.ttl), op.now or format('%013d', now())
  local expiry = text and sub(text, at, at + 12)
  local general = contention and contention.verbs.renew
  local usual = voting and from == to and not op.gone and not op.life
    and text and sub(text, at + 14) == op.kind .. value and op.now <= expiry and expiry <= op.expiry
    and (not hasPlainKeys or plain[position] == HELD)
    and not (anyRevoked or general and contention.entries.isRevoked(sub(value, 17, 38)))
  if not usual then return general and general(op, from, to, value) end

  if hasPlainKeys then guard(position, op.ttl) end
  texts[position] = sub(text, 1, at - 1) .. op.expiry .. 'r' .. sub(text, at + 14)
  return 0
end
