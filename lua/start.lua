-- Creates a run, unless it exists.
-- In: id, fields (the policy, the labels and the run's id). Out: ok, with the epoch. Events: started.
local request = require('request')
local run = require('run')
local store = require('store')

local COUNTERS = {
  'turns', 'tokens', 'cost_nanodollars', 'provider_retries', 'context_recoveries', 'paused_ms', 'events',
}

if run.format then return { status = 'ok', epoch = run.epoch } end

-- Leftovers of an earlier run are cleared, but a stranger's key of another type fails the call.
redis.call('HLEN', KEYS.ledger)
redis.call('HLEN', KEYS.turns)
redis.call('ZCARD', KEYS.holds)
redis.call('LLEN', KEYS.events)
require('permissions')()
store.stage({ 'DEL', KEYS.ledger, KEYS.turns, KEYS.events, KEYS.holds })

store.set('format', FORMAT)
store.set('epoch', request.id)
store.set('started_at_ms', store.now)
for _, counter in ipairs(COUNTERS) do
  store.set(counter, 0)
end
for field, value in pairs(request.fields) do
  store.set(field, value)
end
require('events').record('started')
return { status = 'ok', epoch = run.epoch }
