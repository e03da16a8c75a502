-- Creates a run, unless it exists.
-- In: id, fields (the policy, the labels and the run's id). Events: started.
local request = require('request')
local store = require('store')

local COUNTERS = {
  'turns', 'tokens', 'cost_nanodollars', 'provider_retries', 'context_recoveries', 'paused_ms', 'events',
}

local function create(format)
  -- Leftovers of an earlier run are cleared, but a stranger's key of another type fails the call.
  redis.call('HLEN', store.LEDGER)
  redis.call('HLEN', store.TURNS)
  redis.call('ZCARD', store.HOLDS)
  redis.call('LLEN', store.EVENTS)
  require('permissions')()
  store.stage({ 'DEL', store.LEDGER, store.TURNS, store.EVENTS, store.HOLDS })

  store.set('format', format)
  store.set('epoch', request.id)
  store.set('started_at_ms', store.now)
  for _, counter in ipairs(COUNTERS) do
    store.set(counter, 0)
  end
  for field, value in pairs(request.fields) do
    store.set(field, value)
  end
  require('events').record('started')
end

return require('transition')(function() end, create)
