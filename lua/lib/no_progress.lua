-- No progress: turns in a row that learned nothing. Waiting is excused, up to `max_waits` turns.
local lane = require('lane')
local run = require('run')

-- After progress or steering. With a `new_context`, all older evidence counts as new once more.
local function reset(new_context)
  if new_context then lane.era = (lane.era or 0) + 1 end
  lane.no_progress, lane.waits = nil, nil
  if lane.warnings then require('stalls').clear('no_progress') end
end

-- A turn waits if it only polls, or if its calls succeed while it supervises lanes that advance.
local function is_wait(results, is_supervising)
  local only_polls, only_successes = true, true
  for _, result in ipairs(results) do
    only_polls = only_polls and result.poll and (result.error or 'timeout') == 'timeout'
    only_successes = only_successes and not result.error
  end
  return results[1] and (only_polls or only_successes and is_supervising)
end

-- Counts a turn without progress. Returns a warning that is due.
local function count(turn, results, is_supervising)
  if is_wait(results, is_supervising) then
    lane.waits = (lane.waits or 0) + 1
    if not run.max_waits or lane.waits <= run.max_waits then return end
  end
  lane.no_progress = (lane.no_progress or 0) + 1
  local finding = { kind = 'no_progress', tool = results[1] and results[#results].tool, count = lane.no_progress }
  return require('stalls').judge(turn, finding, run.no_progress_warn, run.no_progress_stop)
end

return { reset = reset, count = count }
