-- The budgets whose warning stands: the words in the field `warned`.
local store = require('store')
local text = require('text')

local function has(reason)
  return (' ' .. (text('warned') or '') .. ' '):find(' ' .. reason .. ' ', 1, true) ~= nil
end

local function set(reason, stands)
  local words = {}
  for budget in (text('warned') or ''):gmatch('%S+') do
    if budget ~= reason then table.insert(words, budget) end
  end
  if stands then table.insert(words, reason) end
  store.set('warned', table.concat(words, ' '))
end

return { has = has, set = set }
