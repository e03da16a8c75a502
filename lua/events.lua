-- Reads the run's events. Out: ok, with the log and the run's labels.
local store = require('store')

return require('transition')(function()
  local log = redis.call('LRANGE', store.EVENTS, 0, -1)
  return {
    status = 'ok', log = '[' .. table.concat(log, ',') .. ']', labels = store.text.labels,
    state = { verdict_unconfirmed = store.text.verdict_unconfirmed or nil },
  }
end)
