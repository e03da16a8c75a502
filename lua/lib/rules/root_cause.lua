-- Root cause: the same failure turn after turn, whatever its prose. The client digests each cause.

local function clear(run)
  run.lane.strikes = nil
  if run.lane.warnings then require('rules.stalls').clear(run, 'repeated_root_cause') end
end

-- Gives one strike to each cause among a turn's `failures`; other causes start again. Returns a warning that is due.
local function strike(run, turn, failures)
  local before, strikes, worst = run.lane.strikes or {}, {}, failures[1]
  for _, failure in ipairs(failures) do
    strikes[failure.cause] = (before[failure.cause] or 0) + 1
    if strikes[failure.cause] > strikes[worst.cause] then worst = failure end
  end
  run.lane.strikes = strikes
  local finding = { kind = 'repeated_root_cause', tool = worst.tool, error = worst.error, count = strikes[worst.cause] }
  return require('rules.stalls').judge(run, turn, finding)
end

-- A success with new evidence clears the strikes, and failures without one add to them.
local function judge(run, turn, findings)
  if findings.has_discovery then
    clear(run)
  elseif #findings.failures > 0 then
    return strike(run, turn, findings.failures)
  end
end

return { judge = judge, clear = clear }
