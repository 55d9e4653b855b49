-- The usual release: value, which is a token and an owner, is each name's only
-- entry, and no copy could bring it back. Every other case is left to contention.lua,
-- which does no harm to the names that were freed here.
reply = not copier and 0
for position = from, to do
  local at = first[position] or position
  local entry = texts[at]
  -- acquire.lua has an entry's layout. An attempt that failed knows no token.
  if not entry or sub(entry, 23, 60) ~= value and '0000000000000000' .. sub(entry, 39, 60) ~= value then
    reply = nil
    break
  end
  texts[at] = false
  if plain[at] == HELD then plain[at] = true end
end
