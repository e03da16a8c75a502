-- One verdict: the first is final. In shadow mode the guard's own first stop is only noted.
local request = require('request')
local run = require('run')
local store = require('store')
local text = require('text')

local COUNTERS = { 'turns', 'tokens', 'cost_nanodollars', 'provider_retries', 'context_recoveries' }
local FACTS = {
  'reason', 'note', 'lane', 'worker', 'checkpoint', 'at_ms', 'elapsed_ms', 'unconfirmed', unpack(COUNTERS),
}

local function write(name, outcome, reason)
  local facts = {
    reason = reason, note = request.note, lane = not request.whole_run and request.lane, worker = request.worker,
    checkpoint = run.checkpoint, at_ms = store.now, elapsed_ms = require('clock'),
  }
  for _, counter in ipairs(COUNTERS) do
    facts[counter] = run[counter]
  end
  store.set(name, outcome)
  for _, fact in ipairs(FACTS) do
    -- As text, which is how reply() reads it.
    local value = type(facts[fact]) == 'number' and string.format('%d', facts[fact]) or facts[fact]
    if value then store.set(name .. '_' .. fact, value) end
  end
end

-- Ends the run, in shadow mode too.
local function declare(outcome, reason)
  if run.verdict then return end
  write('verdict', outcome, reason)
  if require('replicas').attached() then store.set('verdict_unconfirmed', '1') end
  if run.paused_at_ms then require('pauses').lift() end
  require('events').record('terminated', reason, {
    outcome = outcome, note = request.note, turns = run.turns, tokens = run.tokens, cost = run.cost_nanodollars / 1e9,
    shadow_outcome = text('shadow_verdict') or nil, shadow_reason = text('shadow_verdict_reason') or nil,
  })
end

-- A stop by one of the guard's own rules.
local function stop(outcome, reason)
  if run.shadow == 0 then
    declare(outcome, reason)
  elseif not text('shadow_verdict') then
    write('shadow_verdict', outcome, reason)
  end
end

local function reply(status)
  local fields = { verdict = run.verdict, epoch = run.epoch, ttl_ms = run.ttl_ms }
  for _, fact in ipairs(FACTS) do
    fields['verdict_' .. fact] = text('verdict_' .. fact) or nil
  end
  return { status = status or 'stopped', state = fields }
end

return { declare = declare, stop = stop, reply = reply }
