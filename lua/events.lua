-- Reads the run's events. Out: ok, with the log and the run's labels.
local text = require('text')

local log = redis.call('LRANGE', KEYS.events, 0, -1)
return {
  status = 'ok', log = '[' .. table.concat(log, ',') .. ']', labels = text('labels'),
  state = { verdict_unconfirmed = text('verdict_unconfirmed') or nil },
}
