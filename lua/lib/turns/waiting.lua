-- A spent shared budget is no verdict. The lane waits, with the run's clock paused, until a turn can begin.
local pauses = require('rules.pauses')
local states = require('records.state')
local tasks = require('records.tasks')
local writes = require('runtime.writes')

-- Returns the refusal.
local function begin(run, spent, reserve)
  local lane, state = run.lane, run.state
  if pauses.pause(run, spent.budget) or not lane.waiting or lane.task and lane.task.parked ~= 'budget' then
    lane.waiting, state.waiting_reserve = true, reserve and cjson.encode(reserve) or false
    if lane.task then
      lane.task.parked = 'budget'
      tasks.look_at(run, run.now)
    end
  end
  if (spent.resets_at_ms or 0) > (state.keep_until_ms or 0) then state.keep_until_ms = spent.resets_at_ms end
  return { status = 'budget_spent', spent = spent }
end

-- On a cluster a first attempt is admitted before the counters are asked. This takes one back that they refuse.
local function retract(run, turn)
  local lane = run.lane
  states.add(run.state, 'turns', -1)
  if lane.turn == turn.number then lane.turn = turn.number - 1 end
  for position, item in ipairs(turn.notes.advice or {}) do
    lane.advice = lane.advice or {}
    table.insert(lane.advice, position, item)
  end
  writes.changes(require('runtime.keys').turns)[turn.field] = false
end

return { begin = begin, retract = retract }
