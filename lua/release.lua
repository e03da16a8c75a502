-- Gives up an attempt's lease and its hold, so that another attempt can begin at once.
-- In: a report. Out: ok or stopped. Events: warning, warning_cleared, terminated.
local leases = require('turns.leases')
local reports = require('turns.reports')
local runs = require('records.run')

local run, refusal = runs.load()
if not run then return refusal end

local report = reports.charge(run)
leases.renew(run, report, 0)
reports.judge(run, report)
reports.warn(run, report)
return runs.commit(run, reports.settle(run, report, 0))
