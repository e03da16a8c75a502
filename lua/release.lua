-- Gives up an attempt's lease and its hold, so that another attempt can begin at once.
-- In: a report, delay_ms? (until that attempt is due). Out: ok, stopped or lane_stopped.
-- Events: warning, warning_cleared, terminated.
local leases = require('turns.leases')
local messages = require('turns.messages')
local reports = require('turns.reports')
local runs = require('records.run')

local run, refusal = runs.load()
if not run then return refusal end

local report = reports.charge(run)
local is_released = leases.renew(run, report, 0)
if is_released and run.lane.task and run.request.delay_ms then
  messages.excuse(run, report.turn, run.request.delay_ms)
end
reports.judge(run, report)
reports.warn(run, report)
return runs.commit(run, reports.settle(run, report, 0))
