-- The batch: admit the node, then run each operation by itself, so that a bad
-- name fails no other.

local verbs = {
  acquire = acquire, confirm = keep, renew = keep, plant = keep, release = release,
  leave = leave, revoke = revoke, inspect = inspect,
  probe = probe, withdraw = withdraw, rights = rights, found = found, retime = retime,
}

-- Most operations of a batch share a few specs.
local specs = {}
local function parseSpec(text)
  local verb, names, ttl, limit, slot, life, ticket, gone =
    match(text, '^(%a+) (%d+) (%d+) ?(%S*) ?(%d*) ?(%d*) ?(%S*) ?(%S*)$')
  specs[text] = {
    verb = verb, names = tonumber(names), ttl = ttl, limit = tonumber(limit) or 0, slot = tonumber(slot) or 0,
    group = limit ~= '' and limit ~= '0' and GROUP_TAG .. limit,
    life = life ~= '' and life ~= '0' and life, ticket = ticket, gone = gone,
  }
  return specs[text]
end

local replies = { admit(load()) }
local k, a, n = FIRST_NAME, 3, 1
while ARGV[a] do
  local op = specs[ARGV[a]] or parseSpec(ARGV[a])
  local ok, reply = pcall(verbs[op.verb], op, k, ARGV[a + 1], a + 2)
  n = n + 1
  replies[n] = ok and reply or { 'error', type(reply) == 'table' and reply.err or tostring(reply) }
  k, a = k + op.names, a + 2 + op.names
end
deleteDropped()
return replies
