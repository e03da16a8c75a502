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
  { reason = 'nothing_new', warn = 'nothing_new_warn', stop = 'nothing_new_stop' },
}

local function thresholds(run, reason)
  for _, stall in ipairs(STALLS) do
    if stall.reason == reason then return run.state[stall.warn], run.state[stall.stop] end
  end
end

local function standing(run, reason)
  return run.lane.warnings and run.lane.warnings[reason]
end

-- Keeps what a stop would tell of a streak: its length, its turns and its latest call. An answer may stop the run
-- later, with no call of its own. Workers of release 0.1.0 would not keep this up to date, so format 1 has none.
local function remember(run, turn, finding, call, first_turn)
  if run.format == 1 then return end
  local stalls = run.lane.stalls or {}
  local stall = stalls[finding.kind] or { first_turn = turn.number }
  stall.count, stall.first_turn, stall.last_turn = finding.count, first_turn or stall.first_turn, turn.number
  if call then stall.tool, stall.error, stall.preview = call.tool, call.error, call.preview end
  run.lane.stalls, stalls[finding.kind] = stalls, stall
end

local function stop_lane(run, reason, stall)
  local lane = run.lane
  lane.stopped, lane.warnings, lane.advice, lane.stalls = reason, nil, nil, nil
  if lane.task then tasks.remove(run) end
  pauses.resume_lane(run)
  events.record(run, 'lane_stopped', reason, stall)
end

local function stop(run, reason)
  local stall = run.lane.stalls and run.lane.stalls[reason]
  if run.request.lane == 'main' or states.text(run.state, 'on_lane_stuck') ~= '"stop_lane"' then
    verdict.stop(run, 'stuck', reason, stall)
  elseif run.state.shadow ~= 1 then
    stop_lane(run, reason, stall)
  end
end

-- Judges a streak that `turn` has just added to, with any `call`. `finding` is the advice that it would give, and is
-- returned if a warning is due. `first_turn` is for a streak that can start again without being cleared.
local function judge(run, turn, finding, call, first_turn)
  remember(run, turn, finding, call, first_turn)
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
  local details = { tool = finding.tool, count = finding.count, error = finding.error }
  events.record(run, 'warning', finding.kind, details)
  advice.queue(run, finding)
end

local function without(set, reason)
  if set then set[reason] = nil end
  return set and next(set) and set or nil
end

local function clear(run, reason)
  local lane = run.lane
  lane.stalls = without(lane.stalls, reason)
  if not standing(run, reason) then return end
  lane.warnings = without(lane.warnings, reason)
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
