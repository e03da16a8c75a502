-- Creates a run, unless it exists.
-- In: id, fields (the run's id, its policy and labels, and what it takes over from a run that it continues).
-- Out: ok, with the epoch. Events: started.
local BUDGETS = require('records.budgets')
local events = require('records.events')
local keys = require('runtime.keys')
local runs = require('records.run')
local writes = require('runtime.writes')

-- Leftovers of an earlier run are cleared, but a stranger's key of another type fails the call.
local function clear_leftovers()
  redis.call('HLEN', keys.ledger)
  redis.call('HLEN', keys.turns)
  redis.call('ZCARD', keys.holds)
  redis.call('LLEN', keys.events)
  writes.stage('DEL', keys.ledger, keys.turns, keys.events, keys.holds, keys.tasks, keys.due)
end

local function create(run)
  local state = run.state
  for field, value in pairs(run.request.fields) do
    state[field] = value
  end
  for _, budget in ipairs(BUDGETS) do
    if budget.counter then state[budget.counter] = 0 end
  end
  run.epoch, state.ttl_ms = run.request.id, tonumber(state.ttl_ms)
  state.format, state.epoch, state.started_at_ms, state.paused_ms = runs.FORMAT, run.epoch, run.now, 0
  events.record(run, 'started')
end

local run, refusal = runs.open()
if not run then return refusal end

if not run.format then
  clear_leftovers()
  create(run)
end
return runs.commit(run, { status = 'ok', epoch = run.epoch })
