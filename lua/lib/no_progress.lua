-- No progress: turns in a row that learned nothing. Waiting is excused, up to `max_waits` turns.
local lane = require('lane')
local store = require('store')

local run = store.run

-- After progress or steering. With a `new_context`, all older evidence counts as new once more.
local function reset(new_context)
  if new_context then lane.era = (lane.era or 0) + 1 end
  lane.no_progress, lane.waits = nil, nil
  if lane.warnings then require('stalls').clear('no_progress') end
end

-- Counts a turn without progress, whose last call was to `tool`. Returns a warning that is due.
local function count(turn, is_wait, tool)
  if is_wait then
    lane.waits = (lane.waits or 0) + 1
    if not run.max_waits or lane.waits <= run.max_waits then return end
  end
  lane.no_progress = (lane.no_progress or 0) + 1
  local finding = { kind = 'no_progress', tool = tool, count = lane.no_progress }
  return require('stalls').judge(turn, finding, run.no_progress_warn, run.no_progress_stop)
end

return { reset = reset, count = count }
