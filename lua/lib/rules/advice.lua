-- Advice waits in its lane, and goes to the next turn that begins there and to no other.
local events = require('records.events')
local warned = require('records.warned')

local function queue(run, item)
  run.lane.advice = run.lane.advice or {}
  table.insert(run.lane.advice, item)
end

local function withdraw(run, kind, budget)
  local waiting = run.lane.advice or {}
  run.lane.advice = nil
  for _, item in ipairs(waiting) do
    if item.kind ~= kind or item.budget ~= budget then queue(run, item) end
  end
end

-- Takes the lane's advice, and returns what the turn that is beginning should carry.
local function deliver(run)
  for _, item in ipairs(run.lane.advice) do
    if item.budget and not warned.has(run, item.budget) then withdraw(run, 'budget', item.budget) end
  end
  local items = run.lane.advice
  run.lane.advice = nil
  for _, item in ipairs(items or {}) do
    local details = { tool = item.tool, count = item.count, error = item.error, budget = item.budget }
    events.record(run, 'advice', item.kind, details)
  end
  return run.state.shadow ~= 1 and items or nil
end

return { queue = queue, withdraw = withdraw, deliver = deliver }
