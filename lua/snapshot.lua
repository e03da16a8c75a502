-- Reads a run of any format.
-- Out: ok, with Redis's time and all of `state`, to which the reading of the run's clock is added as `elapsed_ms`.
local clock = require('runtime.clock')
local keys = require('runtime.keys')
local requests = require('runtime.request')

local row, state = redis.call('HGETALL', keys.state), {}
for i = 1, #row, 2 do
  state[row[i]] = row[i + 1]
end
if not requests.names(requests.read(), state.format, state.epoch) then return requests.NOT_FOUND end

local now = clock.now()
state.elapsed_ms = state.verdict_elapsed_ms or clock.elapsed(state, now)
return cjson.encode({ status = 'ok', state = state, now_ms = now })
