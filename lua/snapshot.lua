-- Reads the run. Out: ok, with all of `state` and the run's clock.
local store = require('store')

return require('transition')(function()
  local row, state = redis.call('HGETALL', store.STATE), {}
  for i = 1, #row, 2 do
    state[row[i]] = row[i + 1]
  end
  return { status = 'ok', state = state, elapsed_ms = tonumber(state.verdict_elapsed_ms) or store.elapsed() }
end)
