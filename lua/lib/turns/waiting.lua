-- A spent shared budget is no verdict. The lane waits, with the run's clock paused, until a turn can begin.
local pauses = require('rules.pauses')
local states = require('records.state')
local tasks = require('records.tasks')

local NO_RESERVE = { tokens = 0, cost = 0 }

-- Returns the refusal.
local function begin(run, spent)
  local lane, state = run.lane, run.state
  pauses.pause(run, spent.budget)
  lane.waiting = run.request.reserve or NO_RESERVE
  state.last_seen_ms = run.now -- asking again keeps the run alive
  if lane.task and lane.task.parked ~= 'budget' then
    lane.task.parked = 'budget'
    tasks.look_at(run, run.now)
  end
  if (spent.resets_at_ms or 0) > (state.keep_until_ms or 0) then state.keep_until_ms = spent.resets_at_ms end
  return { status = 'budget_spent', spent = spent }
end

-- Whether what a lane waits for fits in `room`, which has no figure for a unit without a limit.
local function fits(lane, room)
  for unit, needed in pairs(lane.waiting) do
    if room[unit] and math.max(1, needed) > room[unit] then return false end
  end
  return true
end

-- A turn has been admitted, so lanes that were refused no more than it could go on too. They may never ask again, as
-- with a sub-agent that its parent has replaced, and must not keep the clock paused. A sweep wakes those of tasks.
local function release_others(run)
  local reserve = run.request.reserve or NO_RESERVE
  local room = { tokens = math.max(1, reserve.tokens), cost = math.max(1, reserve.cost) }
  pauses.resume_lanes(run, function(name, cause)
    local lane = cause ~= true and cjson.decode(states.text(run.state, 'lane:' .. name))
    return lane and not lane.task and fits(lane, room)
  end)
end

return { begin = begin, fits = fits, release_others = release_others }
