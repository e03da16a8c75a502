-- A run has one verdict: the first is final. In shadow mode the guard's own first stop is only noted.
local pauses = require('rules.pauses')
local verdicts = require('records.verdicts')

-- Ends the run, in shadow mode too, unless it has ended.
local function declare(run, outcome, reason, stall)
  if run.verdict then return end
  run.verdict = outcome
  verdicts.write(run, outcome, reason, stall)
  pauses.restart_clock(run)
end

-- Stops the run by one of the guard's own rules. `stall` tells what a stuck one was stuck on.
local function stop(run, outcome, reason, stall)
  if run.state.shadow ~= 1 then
    declare(run, outcome, reason, stall)
  elseif not run.verdict then
    verdicts.write_shadow(run, outcome, reason, stall)
  end
end

-- The reply that tells the verdict, as a refusal unless another `status` is given. Nil while the run is live.
local function reply(run, status)
  if run.verdict then return { status = status or 'stopped', state = verdicts.read(run) } end
end

-- Whether no more turns can be taken in the request's lane.
local function is_over(run)
  return run.verdict or run.named_lane and run.lane.stopped
end

-- The reply that says so, or nil.
local function refusal(run)
  if is_over(run) then return reply(run) or { status = 'lane_stopped', reason = run.lane.stopped } end
end

return { declare = declare, stop = stop, reply = reply, is_over = is_over, refusal = refusal }
