-- Ends a turn. The first attempt to do so wins, and a later one is only charged.
local refusals = require('turns.refusals')
local reports = require('turns.reports')

local function win(run, report)
  local turn, checkpoint = report.turn, run.request.checkpoint
  turn.winner, turn.changed = report.attempt.number, true
  if turn.notes.lease then turn.notes.lease = nil end
  if checkpoint then
    turn.notes.checkpoint, run.checkpoint = checkpoint, checkpoint
    run.state['checkpoint:' .. run.request.lane] = checkpoint
  end
end

-- Ends the turn if it is open, and judges the report's spending.
-- Returns whether this call has won the turn of a run that is still live, so that its outcome is to be judged.
local function claim(run, report)
  local is_open = not report.turn.winner
  if is_open then report.is_resend = false end -- a later call of its attempt may have overtaken it
  if is_open and not (run.verdict or run.lane.stopped) then win(run, report) end
  reports.judge(run, report)
  return is_open and not (run.verdict or run.lane.stopped)
end

-- Ends the attempt's hold. Returns the refusal, if the run or the lane is over, or another attempt has won.
local function settle(run, report)
  local stopped = reports.settle(run, report, 0)
  if stopped then return stopped end
  if report.turn.winner ~= report.attempt.number then return refusals.done(run, report.turn) end
end

return { claim = claim, settle = settle }
