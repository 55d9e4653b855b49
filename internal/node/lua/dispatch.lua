-- Runs each operation by itself, so that a bad name fails no other.

local verbs = {
  acquire = acquire, confirm = keep, renew = keep, plant = keep, release = release,
  leave = leave, revoke = revoke, inspect = inspect, probe = probe, withdraw = withdraw, rights = rights,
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

-- MGET does not tell a missing key from one of another type.
local unseen = {}
for i = k, #keys do
  if value[keys[i]] == nil then unseen[#unseen + 1] = keys[i] end
end
if unseen[1] and call('EXISTS', unpack(unseen)) > 0 then
  for _, name in ipairs(unseen) do
    if call('EXISTS', name) == 1 then value[name] = OTHER_TYPE end
  end
end

return function(spec, k, v)
  local op = specs[spec] or parseSpec(spec)
  local ok, reply = pcall(verbs[op.verb] or admissionVerbs[op.verb], op, k, v)
  for i = #touched, 1, -1 do
    summarize(touched[i])
    touched[i] = nil
  end
  return ok and reply or { 'error', type(reply) == 'table' and reply.err or tostring(reply) }, op.names
end
