-- What every client asks of a node now and then: its state, and the clients' lists of nodes.

local OK, NO_VOTE, verbs, marked = 0, -1, markerVerbs, standing == 'voting' or standing == 'quarantined'

-- Rewrites the rosters without client's line, and with a new one if there is a
-- life. Of each roster only the latest few lines are kept. Returns the rosters.
local function rosters(client, roster, life)
  local before = call('HGET', LEDGER, 'rosters') or ''
  local lines, copies, distinct = {}, {}, {}
  local function keep(expiry, by, text)
    copies[text] = (copies[text] or 0) + 1
    if copies[text] == 1 then table.insert(distinct, text) end
    if copies[text] <= 3 and #lines < 64 then table.insert(lines, expiry .. ' ' .. by .. ' ' .. text .. '\n') end
  end
  if life then keep(format('%013d', now() + life), client, roster) end
  for expiry, by, text in string.gmatch(before, '(%d+) (%S+) (%S+)\n') do
    if by ~= client and tonumber(expiry, 10) >= now() then keep(expiry, by, text) end
  end
  local after = table.concat(lines)
  if client and marked and after ~= before then
    if after == '' then call('HDEL', LEDGER, 'rosters') else save('rosters', after) end
  end
  return distinct
end

-- Returns what clients compare between nodes. With a life, it also stores the
-- value, which is the client and its roster.
function verbs.probe(op, _, _, value)
  local client, roster = match(value, '^(%S+) (%S+)$')
  local filledFor, long, revoked = unpack(call('HMGET', LEDGER, 'filled', '~long', '~revoked'))
  return {
    'probe', rosters(client, roster, op.life), floor or 0, math.max(highest, stored[2] or 0), filledFor or '',
    long and tonumber(long, 10) >= now() and 1 or 0, revoked and 1 or 0,
  }
end

function verbs.withdraw(_, _, _, client)
  rosters(client)
  return OK
end

-- Makes every later token higher than the value. Returns OK.
function verbs.lift(_, _, _, token)
  if not marked then return NO_VOTE end
  if tonumber(token) > floor then verbs.raiseFloor(tonumber(token)) end
  return OK
end
