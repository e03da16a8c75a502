-- Nothing new: turns in a row whose results the lane has had before, but for their noise. An echo or a new failure
-- may be a bulk write or debugging, and a slow turn a wait, so those are excused as waits are.
local stalls = require('rules.stalls')
local waits = require('rules.waits')

local function reset(run)
  local lane = run.lane
  lane.nothing_new, lane.excused = nil, nil
  if lane.stalls then stalls.clear(run, 'nothing_new') end
end

-- Adds a turn to the streak, with its `latest` call if it has one. Returns a warning that is due.
local function add(run, turn, latest)
  run.lane.nothing_new = (run.lane.nothing_new or 0) + 1
  local finding = { kind = 'nothing_new', tool = latest and latest.tool, count = run.lane.nothing_new }
  return stalls.judge(run, turn, finding, latest)
end

-- Returns a warning that is due.
local function judge(run, turn, findings)
  if findings.has_something_new then return reset(run) end
  if waits.excuse(run, findings, 'excused', findings.has_new_gist or findings.is_slow) then return end
  return add(run, turn, run.request.results[#run.request.results])
end

return { judge = judge, add = add, reset = reset }
