-- Creates a run, unless it exists.
-- In: id, fields (the run's id, its policy and labels, and what it takes over from a run that it continues).
-- Out: ok, with the epoch; budget_spent or conflict, which leave nothing behind. Events: started, warning.
local BUDGETS = require('records.budgets')
local events = require('records.events')
local keys = require('runtime.keys')
local runs = require('records.run')
local sharing = require('turns.sharing')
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
  -- The request's fields are text, and the rest of this call reads these as numbers.
  state.ttl_ms, state.shadow = tonumber(state.ttl_ms), tonumber(state.shadow)
  run.epoch = run.request.id
  state.format, state.epoch, state.started_at_ms, state.paused_ms = runs.FORMAT, run.epoch, run.now, 0
  events.record(run, 'started')
end

local function join_shared_budgets(run)
  run.plan_text = run.request.fields.plan
  local answer = sharing.ask(run, { starts = true })
  if answer.conflict then run.instead = { status = 'conflict', conflict = answer.conflict } end
  if answer.spent then run.instead = { status = 'budget_spent', spent = answer.spent } end
end

local run, refusal = runs.open()
if not run then return refusal end

if not run.format then
  clear_leftovers()
  create(run)
  if run.request.fields.plan then join_shared_budgets(run) end
end
return runs.commit(run, { status = 'ok', epoch = run.epoch })
