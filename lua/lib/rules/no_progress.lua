-- No progress: turns in a row that learned nothing. Waiting is excused, for up to `max_waits` turns.
local stalls = require('rules.stalls')
local waits = require('rules.waits')

-- Follows progress or steering. With a `new_context`, all older evidence counts as new once more.
local function reset(run, new_context)
  local lane = run.lane
  if new_context then lane.era = (lane.era or 0) + 1 end
  lane.no_progress, lane.waits = nil, nil
  if lane.stalls or lane.warnings then stalls.clear(run, 'no_progress') end
end

-- Returns a warning that is due.
local function judge(run, turn, findings)
  if findings.has_progress then return reset(run) end
  if waits.excuse(run, findings, 'waits') then return end
  local lane, latest = run.lane, run.request.results[#run.request.results]
  lane.no_progress = (lane.no_progress or 0) + 1
  local finding = { kind = 'no_progress', tool = latest and latest.tool, count = lane.no_progress }
  return stalls.judge(run, turn, finding, latest)
end

return { judge = judge, reset = reset }
