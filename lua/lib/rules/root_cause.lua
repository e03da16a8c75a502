-- Root cause: the same failure turn after turn, whatever its prose. The client digests each cause.
local stalls = require('rules.stalls')

local function clear(run)
  if not run.lane.strikes then return end
  run.lane.strikes, run.lane.first_strikes = nil, nil
  stalls.clear(run, 'repeated_root_cause')
end

-- Gives one strike to each cause among a turn's `failures`; other causes start again. Returns a warning that is due.
local function strike(run, turn, failures)
  local before, strikes, worst = run.lane.strikes or {}, {}, failures[1]
  local began, first_strikes = run.lane.first_strikes or {}, {}
  for _, failure in ipairs(failures) do
    first_strikes[failure.cause] = began[failure.cause] or turn.number
    strikes[failure.cause] = (before[failure.cause] or 0) + 1
    if strikes[failure.cause] > strikes[worst.cause] then worst = failure end
  end
  run.lane.strikes, run.lane.first_strikes = strikes, run.format > 1 and first_strikes or nil
  local finding = { kind = 'repeated_root_cause', tool = worst.tool, error = worst.error, count = strikes[worst.cause] }
  return stalls.judge(run, turn, finding, worst, first_strikes[worst.cause])
end

-- A success with new evidence clears the strikes, and failures without one add to them, unless the turn is waiting.
local function judge(run, turn, findings)
  if findings.has_discovery then
    clear(run)
  elseif #findings.failures > 0 and not findings.waits_by_clock then
    return strike(run, turn, findings.failures)
  end
end

return { judge = judge, clear = clear }
