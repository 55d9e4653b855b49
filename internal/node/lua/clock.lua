-- Lua's own conversions keep only 14 digits.
local function digits(n) return format('%d', n) end

local clock
local function micros()
  if not clock then
    local time = call('TIME')
    clock = tonumber(time[1]) * 1000000 + tonumber(time[2])
  end
  return clock
end
