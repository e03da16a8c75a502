-- No progress: turns in a row that learned nothing. Waiting is excused, for up to `max_waits` turns.

-- Follows progress or steering. With a `new_context`, all older evidence counts as new once more.
local function reset(run, new_context)
  local lane = run.lane
  if new_context then lane.era = (lane.era or 0) + 1 end
  lane.no_progress, lane.waits = nil, nil
  if run.lane.warnings then require('rules.stalls').clear(run, 'no_progress') end
end

-- `main` supervises, and so has reason to wait, if another lane has made progress since it last ended a turn.
local function note_supervision(run, has_progress)
  if run.request.lane ~= 'main' then
    if has_progress then run.state.sub_lane_progressed = 1 end
  elseif run.state.sub_lane_progressed then
    run.state.sub_lane_progressed = false
    return true
  end
end

-- A turn waits if it only polls, or if its calls succeed while it supervises.
local function is_wait(results, is_supervising)
  local only_polls, only_successes = true, true
  for _, result in ipairs(results) do
    only_polls = only_polls and result.poll and (result.error or 'timeout') == 'timeout'
    only_successes = only_successes and not result.error
  end
  return #results > 0 and (only_polls or only_successes and is_supervising)
end

-- Returns a warning that is due.
local function judge(run, turn, findings)
  local lane, state, results = run.lane, run.state, run.request.results
  local is_supervising = note_supervision(run, findings.has_progress)
  if findings.has_progress then return reset(run) end
  -- While a task drives another lane, `main` may wait for as long as the budgets allow.
  local awaits_task = run.request.lane == 'main' and state.has_tasks and require('records.tasks').any_other(run)
  if awaits_task and is_wait(results, true) then return end
  if is_wait(results, is_supervising) then
    lane.waits = (lane.waits or 0) + 1
    if not state.max_waits or lane.waits <= state.max_waits then return end
  end
  lane.no_progress = (lane.no_progress or 0) + 1
  local latest = results[#results]
  local finding = { kind = 'no_progress', tool = latest and latest.tool, count = lane.no_progress }
  return require('rules.stalls').judge(run, turn, finding)
end

return { judge = judge, reset = reset }
