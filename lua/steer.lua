-- A person has changed a lane's direction, so its turns without progress are forgiven.
-- In: id, lane, new_context?. Out: ok or stopped. Events: steered, warning_cleared, warning, terminated.
return require('once')(function()
  require('events').record('steered')
  local new_context = require('request').new_context
  require('no_progress').reset(new_context)
  if new_context then -- another agent, which made none of the last one's calls
    local lane = require('lane')
    lane.last_call, lane.repeats = nil, nil
    require('root_cause').clear()
  end
end)
