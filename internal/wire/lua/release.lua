-- The usual release: value, which is a token and an owner, is each name's only
-- entry, and no copy could bring it back. Every other case is left to contention.lua,
-- which does no harm to the names that were freed here.
local TOKEN_AT, OWNER_AT, OWNER_END = 23, 39, 60 -- in an entry; see acquire.lua
reply = not copier and 0
for position = from, to do
  local at = first[position] or position
  local entry = texts[at]
  -- An attempt that failed knows no token.
  if not entry or sub(entry, TOKEN_AT, OWNER_END) ~= value and '0000000000000000' .. sub(entry, OWNER_AT, OWNER_END) ~= value then
    reply = nil
    break
  end
  texts[at] = false
  if plain[at] == HELD then plain[at] = true end
end
