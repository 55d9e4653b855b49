-- Raises each counter in wanted to its token in tokens. One that lags would cost the
-- next holder a confirm round. Numbers are compared as text, which is cheaper than parsing them.
local values, writes, w, top = call('HMGET', LEDGER, unpack(wanted)), {}, 0, ''
for i = 1, #wanted do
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
