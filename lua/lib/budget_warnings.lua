-- Which budgets have warned: the words in the field `warned`.
local store = require('store')

-- The budgets that have warned, without `reason`, and whether that has.
local function others(reason)
  local rest, has_warned = {}, false
  for budget in (store.text.warned or ''):gmatch('%S+') do
    if budget == reason then has_warned = true else table.insert(rest, budget) end
  end
  return rest, has_warned
end

local function raise(reason, used, limit)
  local warned, has_warned = others(reason)
  if has_warned then return end
  table.insert(warned, reason)
  store.set('warned', table.concat(warned, ' '))
  local percent = math.floor(100 * used / math.max(limit, 1))
  require('events').record('warning', reason, { percent = percent })
  if store.run.remind_on_budget == 1 then
    require('advice').withdraw('budget', reason)
    require('advice').queue({ kind = 'budget', budget = reason, count = percent })
  end
end

local function stands(reason)
  return select(2, others(reason))
end

-- Lets a budget warn again.
local function rearm(reason)
  local warned, has_warned = others(reason)
  if has_warned then store.set('warned', table.concat(warned, ' ')) end
end

return { raise = raise, stands = stands, rearm = rearm }
