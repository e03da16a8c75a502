-- Reads a run of any format.
-- Out: ok, with Redis's time and all of `state`, to which `elapsed_ms` and `weighted_tokens` are added.
local clock = require('runtime.clock')
local keys = require('runtime.keys')
local requests = require('runtime.request')
local weights = require('records.weights')

local row, state = redis.call('HGETALL', keys.state), {}
for i = 1, #row, 2 do
  state[row[i]] = row[i + 1]
end
if not requests.is_for_run(requests.read(), state.format, state.epoch) then return requests.NOT_FOUND end

local now = clock.now()
state.elapsed_ms = state.verdict_elapsed_ms or clock.elapsed(state, now)
state.weighted_tokens = string.format('%d', weights.tokens(state, state))
return cjson.encode({ status = 'ok', state = state, now_ms = now })
