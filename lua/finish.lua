-- Ends a turn with the model's answer. In `main` that completes the run, unless a stall warning stands.
-- In: a report, text? (its digest), checkpoint?. Out: verdict (to the attempt that completed the run), ok, stopped,
-- lane_stopped or done. Events: warning, warning_cleared, resumed, lane_stopped, terminated.
local ending = require('turns.ending')
local pauses = require('rules.pauses')
local prose = require('rules.prose')
local refusals = require('turns.refusals')
local reports = require('turns.reports')
local runs = require('records.run')
local stalls = require('rules.stalls')
local tasks = require('records.tasks')
local verdict = require('rules.verdict')

-- A chat that this attempt paused on an answer may turn out to be over.
local function has_paused_on_answer(run, report)
  local turn, lane = report.turn, run.lane
  return turn.notes.paused and turn.winner == report.attempt.number and turn.number == lane.turn
    and not (lane.task or turn.notes.finished or verdict.is_over(run))
end

local run, refusal = runs.load()
if not run then return refusal end

local report = reports.charge(run)
local turn, is_main = report.turn, run.request.lane == 'main'
if ending.claim(run, report) or has_paused_on_answer(run, report) then
  stalls.judge_answer(run)
  if run.request.text and not (is_main or verdict.is_over(run)) then prose.judge(run, turn) end
  if not verdict.is_over(run) then
    turn.notes.finished, turn.changed, run.lane.finished = true, true, true
    if run.lane.task then tasks.remove(run) end
    -- A lane that has finished begins no turn, so its pause would hold the clock for ever.
    if run.state.paused_at_ms and not is_main then pauses.resume_lane(run) end
  end
  if is_main then verdict.declare(run, 'completed') end
end
reports.warn(run, report)

local reply = ending.settle(run, report)
if not turn.notes.finished then
  reply = reply or refusals.done(run, turn) -- an attempt that has ended its turn with results can't finish it as well
elseif is_main and turn.winner == report.attempt.number then
  reply = verdict.reply(run, 'verdict')
end
return runs.commit(run, reply)
