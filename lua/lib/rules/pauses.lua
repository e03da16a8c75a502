-- The run's clock stands while any lane waits for a person, or for a shared budget.
local events = require('records.events')
local states = require('records.state')

local function waiting_lanes(run)
  return cjson.decode(states.text(run.state, 'paused_lanes') or '{}')
end

-- `budget` names the one that the lane waits for, if it does. Returns whether that is news.
local function pause(run, budget)
  local lanes = waiting_lanes(run)
  local cause = lanes[run.request.lane]
  if cause and (not budget or cause == budget) then return false end
  lanes[run.request.lane] = budget or true
  run.state.paused_lanes = cjson.encode(lanes)
  run.state.paused_at_ms = run.state.paused_at_ms or run.now
  events.record(run, 'paused', budget and 'shared_budget_spent', budget and { budget = budget })
  return true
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

local function release(run, name)
  local lanes = waiting_lanes(run)
  if not lanes[name] then return end
  lanes[name] = nil
  if next(lanes) then run.state.paused_lanes = cjson.encode(lanes) else resume(run) end
end

-- The request's lane waits no longer.
local function resume_lane(run)
  release(run, run.request.lane)
end

-- A turn has found room, so other lanes wait for a budget no longer: a refused sub-agent may never ask again.
-- A reserve may need more room than this turn did, and a task's lane is the sweep's to wake.
local function end_budget_waits(run)
  if states.text(run.state, 'waiting_reserve') then return end
  for name, cause in pairs(waiting_lanes(run)) do
    if cause ~= true and not cjson.decode(states.text(run.state, 'lane:' .. name) or '{}').task then
      release(run, name)
    end
  end
end

return {
  waiting_lanes = waiting_lanes, pause = pause, restart_clock = restart_clock, resume = resume,
  resume_lane = resume_lane, end_budget_waits = end_budget_waits,
}
