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

local function run(op, k, v, c)
  for i = k, k + op.names - 1 do
    if value[keys[i]] == nil and call('EXISTS', keys[i]) == 1 then value[keys[i]] = OTHER_TYPE end
  end
  return (verbs[op.verb] or admissionVerbs[op.verb])(op, k, v, c)
end

return function(spec, k, v, c)
  local op = specs[spec] or parseSpec(spec)
  local ok, reply = pcall(run, op, k, v, c)
  for i = #outdated, 1, -1 do
    summarize(outdated[i])
    outdated[table.remove(outdated)] = nil
  end
  return ok and reply or { 'error', type(reply) == 'table' and reply.err or tostring(reply) }, op.names
end
