-- Reads a run of any format. Out: ok, with Redis's time and all of `state`.
local clock = require('runtime.clock')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local requests = require('runtime.request')

local state = hashes.read(keys.state)
if not requests.is_for_run(requests.read(), state.format, state.epoch) then return requests.NOT_FOUND end
return cjson.encode({ status = 'ok', state = state, now_ms = clock.now() })
