-- Records that the task for the turn after an ended one has been published.
-- In: number, delay_ms? (its countdown). Out: ok, stopped or refused. Events: terminated.
local budgets = require('rules.budgets')
local messages = require('turns.messages')
local runs = require('records.run')
local turns = require('records.turns')
local verdict = require('rules.verdict')

local run, refusal = runs.load()
if not run then return refusal end

local turn = turns.open(run, run.request.number)
if turn.notes.handed_off then return runs.commit(run) end

budgets.enforce(run)
if run.verdict then return runs.commit(run, verdict.reply(run)) end
if turn.winner then
  turn.notes.handed_off, turn.changed = true, true
  if run.lane.task and run.request.delay_ms then messages.excuse(run, turn, run.request.delay_ms) end
elseif #turn.attempts > 0 then
  return runs.commit(run, { status = 'refused', message = 'only a turn that has ended can be handed off' })
end
return runs.commit(run)
