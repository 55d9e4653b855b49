-- Raises counters to the tokens of leases that were over before they reached this
-- node. For each, the value has a counter's field, the token and a space. Returns 0.
function op.run(_, _, _, missed)
  if not voting and not quarantined then return 0 end
  local wanted, tokens, count = {}, {}, 0
  for counter, token in string.gmatch(missed, '(.....)(%d+) ') do
    count = count + 1
    wanted[count], tokens[count] = counter, token
  end
  --#include raise.lua
  return 0
end
