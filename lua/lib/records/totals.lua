-- What one process has reported for an attempt, as text: the serial number of its last call to be answered, and then
-- its running total for each of COUNTERS, less any zeros at the end. Only that process's release ever reads them.
local COUNTERS = {
  'tokens', 'cost_nanodollars', 'provider_retries', 'context_recoveries', 'cache_read_tokens', 'estimated_tokens',
}

local function decode(text)
  local totals = { answered = 0, tokens = 0 }
  if not text then return totals end
  local next_figure = text:gmatch('%d+')
  totals.answered = next_figure() + 0
  for _, counter in ipairs(COUNTERS) do
    local figure = next_figure()
    if figure then totals[counter] = figure + 0 end
  end
  return totals
end

local function encode(totals)
  local counters, text = COUNTERS, ''
  for i = #counters, 1, -1 do
    local total = totals[counters[i]]
    if total and total > 0 then
      text = string.format(' %d', total) .. text
    elseif text ~= '' then
      text = ' 0' .. text
    end
  end
  return string.format('%d', totals.answered) .. text
end

return { COUNTERS = COUNTERS, decode = decode, encode = encode }
