-- Writes what the batch has changed in texts, plain and highest.

-- The lists of what to delete take the place of those that were read, which saves two tables.
local writes, deletes, freed, w, d, f = { nil, nil, nil, nil }, fields, names, 0, 0, 0
for i = 1, nameCount do
  local text = texts[i]
  if text == stored[FIXED_FIELDS + i] then
  elseif text then
    writes[w + 1], writes[w + 2] = fields[FIXED_FIELDS + i], text
    w = w + 2
  else
    d = d + 1
    deletes[d] = fields[FIXED_FIELDS + i]
  end
  if plain[i] == true then
    f = f + 1
    freed[f] = names[i]
  end
end
if highest > 0 and highest > (stored[2] or 0) + 0 then writes[w + 1], writes[w + 2], w = 'highest', format('%d', highest), w + 2 end
if d > 0 then call('HDEL', LEDGER, unpack(deletes, 1, d)) end
if f > 0 then call('DEL', unpack(freed, 1, f)) end
if w > 0 then save(unpack(writes)) end
