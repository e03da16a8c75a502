-- What the stall rules share: a warning that stands until it is cleared, and then a stop.
-- Warnings are numbered in each lane, and a turn notes how many had fired when it began.
local advice = require('rules.advice')
local events = require('records.events')
local pauses = require('rules.pauses')
local states = require('records.state')
local tasks = require('records.tasks')
local verdict = require('rules.verdict')

-- The stalls in order of precedence, with the fields of their thresholds. An answer that is given under a warning
-- stops the run, if that stall `blocks_answers`.
local STALLS = {
  { reason = 'repeated_root_cause', warn = 'root_cause_warn', stop = 'root_cause_stop', blocks_answers = true },
  { reason = 'no_progress', warn = 'no_progress_warn', stop = 'no_progress_stop', blocks_answers = true },
}

local function thresholds(run, reason)
  for _, stall in ipairs(STALLS) do
    if stall.reason == reason then return run.state[stall.warn], run.state[stall.stop] end
  end
end

local function standing(run, reason)
  return run.lane.warnings and run.lane.warnings[reason]
end

local function stop_lane(run, reason)
  local lane = run.lane
  lane.stopped, lane.warnings, lane.advice = reason, nil, nil
  if lane.task then tasks.remove(run) end
  pauses.resume_lane(run)
  events.record(run, 'lane_stopped', reason)
end

local function stop(run, reason)
  if run.request.lane == 'main' or states.text(run.state, 'on_lane_stuck') ~= '"stop_lane"' then
    verdict.stop(run, 'stuck', reason)
  elseif run.state.shadow ~= 1 then
    stop_lane(run, reason)
  end
end

-- Judges a streak that `turn` has just added to. `finding` is the advice that it would give, and is returned
-- if a warning is due.
local function judge(run, turn, finding)
  local reason, streak = finding.kind, finding.count
  local warn_at, stop_at = thresholds(run, reason)
  local warning = standing(run, reason)
  local was_told = not warn_at or (warning and warning <= (turn.notes.warnings_seen or 0))
  if stop_at and streak >= stop_at and was_told then
    stop(run, reason)
  elseif warn_at and streak >= warn_at and not warning then
    return finding
  end
end

local function warn(run, finding)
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

local function judge_answer(run)
  for _, stall in ipairs(STALLS) do
    if stall.blocks_answers and run.state[stall.stop] and standing(run, stall.reason) then
      return stop(run, stall.reason)
    end
  end
end

return { judge = judge, warn = warn, clear = clear, judge_answer = judge_answer }
