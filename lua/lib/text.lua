-- Reads a field of `state` that is not a number.
local run = require('run')

return function(field)
  if rawget(run, field) == nil then run[field] = redis.call('HGET', KEYS.state, field) end
  return run[field]
end
