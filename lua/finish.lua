-- Ends a turn with the model's answer. In `main` that completes the run, unless a stall warning stands.
-- In: a report, checkpoint?. Out: verdict (to the attempt that completed the run), ok, stopped or done.
-- Events: warning, warning_cleared, terminated.
local ending = require('ending')
local near_a_limit = require('near_a_limit')
local report = require('report')
local request = require('request')
local run = require('run')

local function complete(turn)
  local stalls, verdict = require('stalls'), require('verdict')
  for _, reason in ipairs({ 'repeated_root_cause', 'no_progress' }) do
    if stalls.standing(reason) then verdict.stop('stuck', reason) end
  end
  if run.verdict then return end
  turn.notes.finished, require('lane').finished = true, true
  if request.lane == 'main' then verdict.declare('completed') end
end

local refusal = ending(complete)
local turn = report.turn
if request.lane == 'main' and turn.notes.finished and turn.winner == report.attempt then
  return require('verdict').reply('verdict')
end
if near_a_limit and not report.is_resend then require('budgets').warn() end
-- An attempt that has ended its turn with results can't finish it as well.
return refusal or (not turn.notes.finished and require('replies').done(turn))
