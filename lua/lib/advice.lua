-- Advice waits in its lane, and goes to the next turn that begins there and to no other.
local lane = require('lane')
local run = require('run')

local function queue(item)
  lane.advice = lane.advice or {}
  table.insert(lane.advice, item)
end

local function withdraw(kind, budget)
  local waiting = lane.advice or {}
  lane.advice = nil
  for _, item in ipairs(waiting) do
    if item.kind ~= kind or item.budget ~= budget then queue(item) end
  end
end

-- Returns what the turn that is beginning should carry.
local function deliver()
  for _, item in ipairs(lane.advice) do
    if item.budget and not require('warned').has(item.budget) then withdraw('budget', item.budget) end
  end
  local items = lane.advice
  lane.advice = nil
  for _, item in ipairs(items or {}) do
    require('events').record('advice', item.kind, {
      tool = item.tool, count = item.count, error = item.error, budget = item.budget,
    })
  end
  return run.shadow == 0 and items or nil
end

return { queue = queue, withdraw = withdraw, deliver = deliver }
