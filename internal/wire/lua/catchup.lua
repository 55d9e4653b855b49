-- Raises counters to the tokens of leases that were over before they reached this
-- node. For each, the value has a counter's field, the token and a space. Returns 0.
function op.run(_, _, _, missed)
  if not voting and not quarantined then return 0 end
  local wanted, tokens, count = {}, {}, 0
  for counter, token in string.gmatch(missed, '(.....)(%d+) ') do
    count = count + 1
    wanted[count], tokens[count] = counter, token
  end
  -- Numbers are compared as text, which is cheaper than parsing them.
  local values, writes, w, top = call('HMGET', LEDGER, unpack(wanted)), {}, 0, ''
  for i = 1, count do
    local token, value = tokens[i], values[i] or ''
    if #token > #value or #token == #value and token > value then
      writes[w + 1], writes[w + 2], w = wanted[i], token, w + 2
      if #token > #top or #token == #top and token > top then top = token end
    end
  end
  if w > 0 then
    save(unpack(writes))
    highest = math.max(highest, top + 0)
  end
  return 0
end
