-- Reads the run. Out: ok, with all of `state` and Redis's time.
local store = require('store')

local row, state = redis.call('HGETALL', KEYS.state), {}
for i = 1, #row, 2 do
  state[row[i]] = row[i + 1]
end
return { status = 'ok', state = state, now_ms = store.now }
