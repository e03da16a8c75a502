-- Ends a turn. The first attempt to do so wins; a later one is only charged.
local near_a_limit = require('near_a_limit')
local report = require('report')
local request = require('request')
local run = require('run')
local store = require('store')

-- `judge` is called for the winner, if the run outlives its spending. Returns a refusal, if any.
return function(judge)
  local turn = report.turn
  if not (turn.winner and report.is_resend) then
    local wins = not (turn.winner or run.verdict)
    if wins then
      turn.winner, turn.changed = report.attempt, true
      if turn.notes.lease then turn.notes.lease = nil end
      if request.checkpoint then
        turn.notes.checkpoint, run.checkpoint = request.checkpoint, request.checkpoint
        store.set('checkpoint:' .. request.lane, request.checkpoint)
      end
    end
    if near_a_limit then require('enforcement')() end
    if wins and not run.verdict then judge(turn) end
    local stopped = report.conclude(0)
    if stopped then return stopped end
  end
  if turn.winner ~= report.attempt then return require('replies').done(turn) end
end
