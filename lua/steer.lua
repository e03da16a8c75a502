-- A person has changed a lane's direction, so its turns without progress are forgiven.
-- In: id, lane, new_context?. Out: ok or stopped. Events: steered, warning_cleared, warning, terminated.
return require('transition')(function()
  return require('once')(function()
    require('events').record('steered')
    require('no_progress').reset(require('request').new_context)
  end)
end)
