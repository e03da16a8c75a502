-- What the stall rules share: a warning that stands until it is cleared, and then a stop.
-- Warnings are numbered in each lane, and a turn notes how many had fired when it began.
local advice = require('rules.advice')
local events = require('records.events')
local verdict = require('rules.verdict')

local function standing(run, reason)
  return run.lane.warnings and run.lane.warnings[reason]
end

-- Judges a streak that `turn` has just added to. `finding` is the advice that it would give, and is returned
-- if a warning is due.
local function judge(run, turn, finding, warn_at, stop_at)
  local reason, streak = finding.kind, finding.count
  local warning = standing(run, reason)
  local was_told = not warn_at or (warning and warning <= (turn.notes.warnings_seen or 0))
  if stop_at and streak >= stop_at and was_told then
    verdict.stop(run, 'stuck', reason)
  elseif warn_at and streak >= warn_at and not warning then
    return finding
  end
end

local function warn(run, finding)
  if run.verdict then return end
  local lane = run.lane
  lane.warnings_fired = (lane.warnings_fired or 0) + 1
  lane.warnings = lane.warnings or {}
  lane.warnings[finding.kind] = lane.warnings_fired
  events.record(run, 'warning', finding.kind, { tool = finding.tool, count = finding.count, error = finding.error })
  advice.queue(run, finding)
end

local function clear(run, reason)
  if not standing(run, reason) then return end
  local lane = run.lane
  lane.warnings[reason] = nil
  if not next(lane.warnings) then lane.warnings = nil end
  advice.withdraw(run, reason)
  events.record(run, 'warning_cleared', reason)
end

-- An answer that is given under a stall warning stops the run.
local function judge_answer(run)
  for _, reason in ipairs({ 'repeated_root_cause', 'no_progress' }) do
    if standing(run, reason) then verdict.stop(run, 'stuck', reason) end
  end
end

return { judge = judge, warn = warn, clear = clear, judge_answer = judge_answer }
