-- Attempts are numbered by their place in a turn's record.

local function count(attempts)
  return select(2, attempts:gsub('|', ''))
end

-- The number of the attempt named `id`, if the turn has it.
local function find(turn, id)
  local up_to_it = turn.attempts:match('^.-|' .. id)
  return up_to_it and count(up_to_it)
end

local function latest(turn)
  return count(turn.attempts)
end

return { find = find, latest = latest }
