-- Which budgets have warned: the words in the field `warned`.
local store = require('store')

local function word(reason)
  return '%f[%S]' .. reason .. '%f[%s%z]'
end

local function raise(reason, used, limit)
  local warned = store.text.warned
  if warned and warned:find(word(reason)) then return end
  store.set('warned', warned and warned .. ' ' .. reason or reason)
  local percent = math.floor(100 * used / math.max(limit, 1))
  require('events').record('warning', reason, { percent = percent })
  if store.run.remind_on_budget == 1 then
    require('advice').queue({ kind = 'budget', budget = reason, count = percent })
  end
end

-- Lets a budget warn again.
local function rearm(reason)
  local warned = store.text.warned
  if not (warned and warned:find(word(reason))) then return end
  local others = warned:gsub(word(reason) .. ' ?', ''):gsub(' $', '')
  if others == '' then store.unset('warned') else store.set('warned', others) end
end

return { raise = raise, rearm = rearm }
