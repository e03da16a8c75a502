-- A verdict is the field `verdict` of `state`, with its facts in `verdict_FACT`. A shadow verdict has the same form.
local BUDGETS = require('records.budgets')
local events = require('records.events')
local keys = require('runtime.keys')
local replicas = require('runtime.replicas')
local states = require('records.state')
local writes = require('runtime.writes')

-- False stands for nothing to record.
local function facts(run, reason)
  local found = {
    reason = reason or false, note = run.request.note or false, lane = run.named_lane or false,
    worker = run.request.worker, checkpoint = run.checkpoint, at_ms = run.now, elapsed_ms = run.elapsed_ms,
    unconfirmed = false,
  }
  for _, budget in ipairs(BUDGETS) do
    if budget.counter then found[budget.counter] = run.state[budget.counter] or 0 end
  end
  return found
end

local function write_fields(run, name, outcome, reason)
  run.state[name] = outcome
  for fact, value in pairs(facts(run, reason)) do
    if value then run.state[name .. '_' .. fact] = value end
  end
end

local function write(run, outcome, reason)
  local state = run.state
  write_fields(run, 'verdict', outcome, reason)
  if replicas.attached() then state.verdict_unconfirmed = 1 end
  if state.has_tasks then writes.stage('DEL', keys.tasks, keys.due) end
  events.record(run, 'terminated', reason, {
    outcome = outcome,
    note = run.request.note,
    swept = run.request.is_sweep,
    turns = state.verdict_turns,
    tokens = state.verdict_tokens,
    cost = state.verdict_cost_nanodollars / 1e9,
    shadow_outcome = states.text(state, 'shadow_verdict') or nil,
    shadow_reason = states.text(state, 'shadow_verdict_reason') or nil,
  })
end

local function write_shadow(run, outcome, reason)
  if not states.text(run.state, 'shadow_verdict') then write_fields(run, 'shadow_verdict', outcome, reason) end
end

-- Returns the verdict's fields, and those that tell a client how long it stands.
local function read(run)
  local fields = { verdict = run.verdict, epoch = run.epoch, ttl_ms = run.state.ttl_ms }
  for fact in pairs(facts(run)) do
    fields['verdict_' .. fact] = states.text(run.state, 'verdict_' .. fact) or nil
  end
  return fields
end

return { write = write, write_shadow = write_shadow, read = read }
