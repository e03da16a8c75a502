-- Same result: turns in a row in which different calls of one tool give one result. It only advises, as a bulk write
-- looks just the same.
local advice = require('rules.advice')
local states = require('records.state')

-- A new gist with an old result shows that the call is a different one.
local function goes_on(run, findings)
  for _, result in ipairs(run.request.results) do
    if result.error or result.poll or result.progress or result.output ~= run.lane.outputs then return false end
  end
  return findings.has_new_gist
end

local function judge(run, findings)
  local lane = run.lane
  lane.same_result = goes_on(run, findings) and (lane.same_result or 1) + 1 or nil
  if not lane.same_result then return end
  for threshold in (states.text(run.state, 'same_result_thresholds') or ''):gmatch('%d+') do
    if tonumber(threshold) == lane.same_result then
      local item = { kind = 'same_result', tool = run.request.results[1].tool, count = lane.same_result }
      return advice.queue(run, item)
    end
  end
end

return { judge = judge }
