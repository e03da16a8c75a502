-- Ends a turn with its tool results, and with `pause` has its lane wait.
-- In: a report, results?, checkpoint?, pause?, text? (the digest of an answer that it pauses on).
-- Out: ok, with `paused`; stopped, lane_stopped or done.
-- Events: warning, warning_cleared, paused, resumed, lane_stopped, terminated.
local ending = require('turns.ending')
local messages = require('turns.messages')
local pauses = require('rules.pauses')
local prose = require('rules.prose')
local reports = require('turns.reports')
local results = require('rules.results')
local runs = require('records.run')
local verdict = require('rules.verdict')

local function pause(run, turn)
  if run.request.text and not run.request.results then prose.judge(run, turn) end
  if verdict.is_over(run) or run.lane.task and not messages.park(run) then return end
  pauses.pause(run)
  turn.notes.paused = true
end

local run, refusal = runs.load()
if not run then return refusal end

local report = reports.charge(run)
local turn = report.turn
if ending.claim(run, report) then
  results.judge(run, turn)
  if run.request.pause then pause(run, turn) end
end
reports.warn(run, report)
return runs.commit(run, ending.settle(run, report) or { status = 'ok', paused = turn.notes.paused })
