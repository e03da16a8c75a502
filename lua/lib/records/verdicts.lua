-- A verdict is the field `verdict` of `state`, with its facts in `verdict_FACT`. A shadow verdict has the same form.
local BUDGETS = require('records.budgets')
local events = require('records.events')
local keys = require('runtime.keys')
local replicas = require('runtime.replicas')
local states = require('records.state')
local writes = require('runtime.writes')

local STALL_FACTS = { 'tool', 'error', 'count', 'first_turn', 'last_turn', 'preview' }

-- False stands for nothing to record.
local function facts(run, reason, stall)
  local found = {
    reason = reason or false, note = run.request.note or false, lane = run.named_lane or false,
    worker = run.request.worker, checkpoint = run.checkpoint, at_ms = run.now, elapsed_ms = run.elapsed_ms,
    unconfirmed = false,
  }
  for _, budget in ipairs(BUDGETS) do
    if budget.counter then found[budget.counter] = run.state[budget.counter] or 0 end
  end
  for _, fact in ipairs(STALL_FACTS) do
    found[fact] = stall and stall[fact] or false
  end
  return found
end

local function write_fields(run, name, outcome, reason, stall)
  run.state[name] = outcome
  for fact, value in pairs(facts(run, reason, stall)) do
    if value then run.state[name .. '_' .. fact] = value end
  end
end

-- `stall` tells what a stuck run was stuck on.
local function write(run, outcome, reason, stall)
  local state = run.state
  write_fields(run, 'verdict', outcome, reason, stall)
  if replicas.attached() then state.verdict_unconfirmed = 1 end
  if state.has_tasks then writes.stage('DEL', keys.tasks, keys.due) end
  local details = {
    outcome = outcome,
    note = run.request.note,
    swept = run.request.is_sweep,
    turns = state.verdict_turns,
    tokens = state.verdict_tokens,
    cost = state.verdict_cost_nanodollars / 1e9,
    shadow_outcome = states.text(state, 'shadow_verdict') or nil,
    shadow_reason = states.text(state, 'shadow_verdict_reason') or nil,
  }
  for fact, value in pairs(stall or {}) do
    details[fact] = value
  end
  events.record(run, 'terminated', reason, details)
end

local function write_shadow(run, outcome, reason, stall)
  if not states.text(run.state, 'shadow_verdict') then write_fields(run, 'shadow_verdict', outcome, reason, stall) end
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
