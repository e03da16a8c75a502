-- The run's clock stands while any lane waits for a person.
local events = require('records.events')
local states = require('records.state')

local function waiting_lanes(run)
  return cjson.decode(states.text(run.state, 'paused_lanes') or '{}')
end

local function pause(run)
  local lanes = waiting_lanes(run)
  if lanes[run.request.lane] then return end
  lanes[run.request.lane] = true
  run.state.paused_lanes = cjson.encode(lanes)
  run.state.paused_at_ms = run.state.paused_at_ms or run.now
  events.record(run, 'paused')
end

local function restart_clock(run)
  local state = run.state
  if not state.paused_at_ms then return end
  states.add(state, 'paused_ms', math.max(0, run.now - state.paused_at_ms))
  state.paused_at_ms, state.paused_lanes = false, false
end

local function resume(run)
  if not run.state.paused_at_ms then return end
  restart_clock(run)
  events.record(run, 'resumed')
end

-- The request's lane waits no longer.
local function resume_lane(run)
  local lanes = waiting_lanes(run)
  if not lanes[run.request.lane] then return end
  lanes[run.request.lane] = nil
  if next(lanes) then run.state.paused_lanes = cjson.encode(lanes) else resume(run) end
end

return {
  waiting_lanes = waiting_lanes, pause = pause, restart_clock = restart_clock, resume = resume,
  resume_lane = resume_lane,
}
