-- What one process has reported for an attempt, as text: the serial number of its last call to be answered, and then
-- its running total for each of COUNTERS, less any zeros at the end. Only that process's release ever reads them.
local BUDGETS = require('records.budgets')

local COUNTERS = { 'cache_read_tokens', 'estimated_tokens' }
for i = 1, #BUDGETS do
  if BUDGETS[i].reported then COUNTERS[#COUNTERS + 1] = BUDGETS[i].counter end
end

local function decode(text)
  if not text then return { answered = 0 } end
  local next_figure = text:gmatch('%d+')
  local totals = { answered = tonumber(next_figure()) }
  for _, counter in ipairs(COUNTERS) do
    totals[counter] = tonumber(next_figure() or 0)
  end
  return totals
end

local function encode(totals)
  local text, zeros = string.format('%d', totals.answered), ''
  for i = 1, #COUNTERS do
    local total = totals[COUNTERS[i]] or 0
    if total > 0 then text, zeros = string.format('%s%s %d', text, zeros, total), '' else zeros = zeros .. ' 0' end
  end
  return text
end

return { COUNTERS = COUNTERS, decode = decode, encode = encode }
