-- The run's clock stands while any lane waits for a person, or for a shared budget.
local events = require('records.events')
local states = require('records.state')

local function waiting_lanes(run)
  return cjson.decode(states.text(run.state, 'paused_lanes') or '{}')
end

-- `budget` names the one that the lane waits for, if it does.
local function pause(run, budget)
  local lanes = waiting_lanes(run)
  if lanes[run.request.lane] == (budget or true) then return end
  lanes[run.request.lane] = budget or true
  run.state.paused_lanes = cjson.encode(lanes)
  run.state.paused_at_ms = run.state.paused_at_ms or run.now
  events.record(run, 'paused', budget and 'shared_budget_spent', budget and { budget = budget })
end

local function restart_clock(run)
  local state = run.state
  if not state.paused_at_ms then return end
  states.add(state, 'paused_ms', math.max(0, run.now - state.paused_at_ms))
  state.paused_at_ms, state.paused_lanes = false, false
  if state.keep_until_ms then state.keep_until_ms = false end
end

local function resume(run)
  if not run.state.paused_at_ms then return end
  restart_clock(run)
  events.record(run, 'resumed')
end

-- Ends the wait of each lane for which `is_over(name, cause)`.
local function resume_lanes(run, is_over)
  local lanes, has_changed = waiting_lanes(run), false
  for name, cause in pairs(lanes) do
    if is_over(name, cause) then lanes[name], has_changed = nil, true end
  end
  if not has_changed then return end
  if next(lanes) then run.state.paused_lanes = cjson.encode(lanes) else resume(run) end
end

local function resume_lane(run)
  resume_lanes(run, function(name) return name == run.request.lane end)
end

return {
  waiting_lanes = waiting_lanes, pause = pause, restart_clock = restart_clock, resume = resume,
  resume_lane = resume_lane, resume_lanes = resume_lanes,
}
