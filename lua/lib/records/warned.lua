-- The budgets whose warning stands are the words in the field `warned`.
local states = require('records.state')

local function words(run)
  return states.text(run.state, 'warned') or ''
end

local function has(run, reason)
  return (' ' .. words(run) .. ' '):find(' ' .. reason .. ' ', 1, true) ~= nil
end

local function add(run, reason)
  run.state.warned = words(run) == '' and reason or words(run) .. ' ' .. reason
end

local function remove(run, reason)
  if not has(run, reason) then return end
  local others = {}
  for word in words(run):gmatch('%S+') do
    if word ~= reason then table.insert(others, word) end
  end
  run.state.warned = table.concat(others, ' ')
end

return { has = has, add = add, remove = remove }
