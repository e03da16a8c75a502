-- Root cause: the same failure turn after turn, whatever its prose. The client digests each cause.
local lane = require('lane')
local run = require('run')

local function clear()
  lane.strikes = nil
  if lane.warnings then require('stalls').clear('repeated_root_cause') end
end

-- One strike for each cause among a turn's `failures`; other causes start again.
-- Returns a warning that is due.
local function strike(turn, failures)
  local before, strikes, worst = lane.strikes or {}, {}, failures[1]
  for _, failure in ipairs(failures) do
    strikes[failure.cause] = (before[failure.cause] or 0) + 1
    if strikes[failure.cause] > strikes[worst.cause] then worst = failure end
  end
  lane.strikes = strikes
  local finding = { kind = 'repeated_root_cause', tool = worst.tool, error = worst.error, count = strikes[worst.cause] }
  return require('stalls').judge(turn, finding, run.root_cause_warn, run.root_cause_stop)
end

return { clear = clear, strike = strike }
