-- Ends a turn. The first attempt to do so wins; a later one is only charged.
local report = require('report')
local request = require('request')
local store = require('store')

local text = store.text
local turn, attempt = report.turn, report.attempt

-- `judge` is called for the winner, if the run outlives its spending. Returns a refusal, if any.
return function(judge)
  if not (report.is_resend and turn.winner) then
    if not (turn.winner or text.verdict) then
      turn.winner, turn.just_ended = attempt.number, true
      if turn.notes.lease then turn.notes.lease = nil end
      if request.checkpoint then
        turn.notes.checkpoint = request.checkpoint
        store.set('checkpoint:' .. request.lane, request.checkpoint)
      end
    end
    report.enforce()
    if turn.just_ended and not text.verdict then judge(turn) end
    local stopped = report.conclude(0)
    if stopped then return stopped end
  end
  if turn.winner ~= attempt.number then return require('turns').done(turn) end
end
