-- Admission: a node that may have forgotten a promise does not vote.

local mark -- the marker's fields
local client = {}
client.mode, client.maxTTL, client.quarantine, client.nonce, client.lastID, client.lastSeen =
  match(args[1], '^(%S+) (%S+) (%S+) (%S+) (%S+) (%S+)$')

local function fact(name)
  local _, colon = string.find(facts, '\n' .. name .. ':', 1, true)
  return colon and sub(facts, colon + 1, string.find(facts, '\r', colon, true) - 1) or '-'
end

local function markerText()
  return format('1 %016d %s %d %d %s %s %s %s %s', mark.base, mark.id, mark.since, mark.ends,
    mark.maxTTL, mark.reason, mark.run, mark.promotion, mark.evicted)
end

local function parseMarker(text)
  local b, id, since, ends, maxTTL, reason, run, promotion, evicted =
    match(text, '^1 (%d+) (%S+) (%d+) (%d+) (%d+) (%S+) (%S+) (%S+) (%S+)$')
  return b and {
    base = tonumber(b), id = id, since = tonumber(since), ends = tonumber(ends), maxTTL = maxTTL,
    reason = reason, run = run, promotion = promotion, evicted = evicted,
  }
end

local function saveMarker()
  -- A full server lets a script that has already written go on writing.
  call('DEL', MARKER)
  call('SET', MARKER, markerText())
end

-- The base is the clock at the end of the quarantine, so tokens keep rising
-- while this node's clock is less than that much behind the others.
local function quarantine(reason, ms)
  local run, ends = fact('run_id'), micros() + tonumber(ms) * 1000
  mark = {
    base = ends, since = micros(), ends = ends, maxTTL = client.maxTTL, reason = reason,
    id = sub(redis.sha1hex(run .. digits(micros()) .. client.nonce), 1, 20),
    run = run, promotion = fact('master_replid2'), evicted = fact('evicted_keys'),
  }
  saveMarker()
end

-- Returns why the node may have forgotten something since its marker was made.
local function loss()
  local evicted = fact('evicted_keys')
  if not mark then return (tonumber(evicted) or 0) > 0 and 'eviction' or 'empty' end
  if mark.run ~= fact('run_id') then return 'restart' end
  if mark.promotion ~= fact('master_replid2') then return 'promotion' end
  if mark.evicted ~= evicted then return 'eviction' end
  -- This marker was already there when the client saw another at this address.
  if '-' .. mark.id ~= client.lastID and mark.since < tonumber(client.lastSeen) then return 'moved' end
end

-- Eviction may take one of the index's keys, and the others are wrong without it.
local function clearIndex()
  call('DEL', INDEX, EXPIRY, BUSY, ANY_BUSY)
  busy, anyBusy = {}, nil
end

-- Returns the node's standing, and a detail for some of them.
local function check()
  if client.mode == 'plain' then
    if call('EXISTS', INDEX, EXPIRY) == 1 then clearIndex() end
    return 'voting'
  end

  local server = redis.pcall('INFO', 'server')
  if type(server) == 'string' then
    facts = server .. call('INFO', 'replication') .. call('INFO', 'stats') .. call('INFO', 'memory')
    if fact('run_id') == '-' then return 'noinfo', 'INFO shows no run_id' end
    if fact('role') ~= 'master' then return 'replica' end
  elseif not string.find(server.err, 'section (server) is not supported', 1, true) then
    return 'noinfo', server.err -- any other error is not plain miniredis
  end

  mark = marker and parseMarker(marker)
  if marker and not mark then return 'format' end
  -- A marker that outlived a restart still says how long its leases may be.
  if mark and mark.maxTTL ~= client.maxTTL then return 'maxttl' end
  local reason = loss()
  if reason and client.mode == 'look' then return 'unmarked' end
  if reason then
    clearIndex()
    quarantine(reason, client.quarantine)
  end
  return mark.ends <= micros() and 'voting' or 'quarantined'
end

-- Ends the quarantine of the marker that the founder read.
local function found(_, _, text)
  local id, commonBase = match(text, '^(%S+) (%d+)$')
  if standing == 'quarantined' and mark.id == id then
    mark.base, mark.ends, mark.reason = tonumber(commonBase), micros(), 'founded'
    saveMarker()
  end
  return 0
end

-- Gives the node the client's MaxTTL. A lower one waits for the leases of the
-- old one to end, unless the operator says that there are none.
local function retime(_, _, word)
  if standing ~= 'maxttl' then return 0 end
  local old = tonumber(mark.maxTTL)
  if old > tonumber(client.maxTTL) and word == '' then
    quarantine('maxttl', math.max(old + math.ceil(old / 100) + 2, math.ceil((mark.ends - micros()) / 1000)))
  else
    mark.maxTTL = client.maxTTL
    saveMarker()
  end
  return 0
end

local detail
standing, detail = check()
-- Without a marker, only a new counter starts again, from the clock.
base, start = mark and mark.base or 1, mark and mark.base + 1 or micros()
admissionVerbs = { found = found, retime = retime }
-- The backlog shows a replica that has lost its link, and may yet be promoted.
local exposed = (tonumber(fact('connected_slaves')) or 0) > 0 or fact('repl_backlog_active') == '1'
  or fact('maxmemory_policy') ~= 'noeviction'
return { standing, detail or '', mark and markerText() or '', micros(), fact('run_id'), exposed and 1 or 0 }
