-- Reads the events of a run of any format. Out: ok, with the log and the run's labels.
local keys = require('runtime.keys')
local requests = require('runtime.request')

local format, epoch, labels, unconfirmed = unpack(redis.call('HMGET', keys.state,
  'format', 'epoch', 'labels', 'verdict_unconfirmed'))
if not requests.is_for_run(requests.read(), format, epoch) then return requests.NOT_FOUND end

local log = '[' .. table.concat(redis.call('LRANGE', keys.events, 0, -1), ',') .. ']'
return cjson.encode({
  status = 'ok', log = log, labels = labels or '{}', state = { verdict_unconfirmed = unconfirmed or nil },
})
