-- Sets op to the spec that the plan points to. Spec in op.go describes its fields.
-- Run is the verb's short path, if it has one.

local verb, count, ttl, rest = match(args[valueOffset + opCount + replies[i + 1] + 1], '^(%a+) (%d+) (%d+)(.*)')
op = { verb = verb, names = count == '1' and 1 or tonumber(count), ttl = ttl, limit = 0, slot = 0, run = false, head = false }
specs[replies[i + 1] + 1] = op
if rest ~= '' then
  local limit, slot, life, yields, ticket, gone = match(rest, '^ (%S+) (%d+) (%d+) (%d) (%S*) (%S*)$')
  op.limit, op.slot = limit + 0, slot + 0
  if life ~= '0' then op.life = life + 0 end
  if yields == '1' then op.yields = true end
  if ticket ~= '' then op.ticket = ticket end
  if gone ~= '' then op.gone = gone end
end

if verb ~= 'release' and not guard then
  --#include grant.lua
end

if verb == 'release' then
  op.run = ttl == '0' and not op.life and not op.gone and not quarantined and FREES
elseif verb == 'acquire' then
  if not acquire then
    --#include acquire.lua
  end
  op.run = acquire
elseif verb == 'renew' then
  if not prolong then
    --#include prolong.lua
  end
  op.run = prolong
elseif verb == 'catchUp' then
  --#include catchup.lua
elseif verb == 'heartbeat' then
  --#include heartbeat.lua
else
  op.run = markerVerbs and markerVerbs[verb]
end
