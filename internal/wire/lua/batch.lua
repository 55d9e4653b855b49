-- The one script that a node runs: a batch of operations on its ledger.
-- docs/format.md describes the ledger, and batch.go builds the arguments.
--
-- KEYS: the ledger, then the names of all operations if they have plain keys.
-- ARGV: the names if they are not in KEYS, a value for each operation, the specs,
--       and then the six named below.
-- Returns what the check found (0 if none was needed), then each operation's reply.
--
-- Redis builds a script's functions anew on every call, which costs more than a
-- lock does. So each file is included at the point where a batch first needs it.

local call, sub, match, format = redis.call, string.sub, string.match, string.format
local LEDGER, args, last = table.remove(KEYS, 1), ARGV, #ARGV
local admission = args[last] -- the stamp that the client trusts, or else its settings
local epochField, epoch = args[last - 1], args[last - 2] -- the client, and how many batches it has given up on
local counters = args[last - 3] -- five digits for each name: the field of its counter
local plan = args[last - 4] -- a byte for each operation: which spec it has
local repeats = args[last - 5] -- for each name that comes again, its position and its first one: "3=1 "

local nameCount, opCount = #counters / 5, #plan
local hasPlainKeys = LEDGER == 'redlock:ledger'
local names, valueOffset = args, nameCount
if hasPlainKeys then names, valueOffset = KEYS, 0 end

--#include ledger.lua

-- Votes need a marker that was checked a moment ago, or a check now.
local replies = { 0, string.byte(plan, 1, opCount) } -- the plan gives way to the replies, one by one
local standing, markerVerbs = 'voting', nil
if not trusted then
  if sub(admission, 1, 6) ~= 'check ' then return 'stale' end
  replies[1] = (function()
    --#include admission.lua
    --#include patrol.lua
    return { standing, detail or '', marker or 'none', now(), fact('run_id'), fact('redis_version'), fact('redlocktest'), newStamp or '' }
  end)()
end
local voting, quarantined = standing == 'voting', standing == 'quarantined'

-- A batch that its client gave up on must not run after the ones that clean up behind it.
if epoch ~= '0' or latestEpoch then
  local behind = tonumber(latestEpoch and sub(latestEpoch, 14) or '0') - tonumber(epoch)
  if behind > 0 then return 'late' end
  if behind < 0 and (voting or quarantined) then save(epochField, format('%013d', now() + 300000) .. epoch) end
end

-- Every operation takes its spec, the first and last position of its names, and
-- its value. It replies with a token, a code of reply.go, or a table that starts
-- with a word. A short path replies nil if it needs contention loaded first.
local FREES = true -- stands for release.lua, which runs without a call
local specs = { nil }
local guard, nextToken, acquire, prolong, contention, upkeep
local to = 0
for i = 1, opCount do
  local op = specs[replies[i + 1] + 1]
  if not op then
    --#include spec.lua
  end
  local from, value, run = to + 1, args[valueOffset + i], op.run
  local ok, reply = true, nil
  to = to + op.names

  -- Each operation fails by itself, so that a bad name fails no other.
  if run == FREES then
    run = nil
    --#include release.lua
  elseif run then
    ok, reply = pcall(run, op, from, to, value)
  end

  if not reply then
    contention = contention or (function()
      --#include entries.lua
      --#include queue.lua
      --#include contention.lua
      local function loadHolds()
        --#include renewal.lua
        --#include handover.lua
      end
      return { admit = admit, grant = grant, verbs = verbs, loadHolds = loadHolds, entries = entries, queue = queue }
    end)()
    local needsHolds = op.verb ~= 'acquire' and (op.gone or not contention.verbs[op.verb])
    if needsHolds and not contention.verbs.renew then contention.loadHolds() end
    run = run or contention.verbs[op.verb]
    upkeep = upkeep or not run and (function(entries, queue)
      local verbs = markerVerbs or {}
      --#include inspect.lua
      --#include upkeep.lua
      --#include copy.lua
      return verbs
    end)(contention.entries, contention.queue)
    ok, reply = pcall(run or upkeep[op.verb], op, from, to, value)
  end
  replies[i + 1] = ok and reply or { 'error', type(reply) == 'table' and reply.err or tostring(reply) }
end

if contention then contention.entries.saveAll() end
--#include commit.lua

-- Redis takes much longer over a table than over a number.
if opCount == 1 and replies[1] == 0 and type(replies[2]) == 'number' then return replies[2] end
return replies
