-- Charges an attempt's spending in the middle of its turn.
-- In: a report. Out: ok, stopped or lane_stopped. Events: warning, warning_cleared, terminated.
local reports = require('turns.reports')
local runs = require('records.run')

local run, refusal = runs.load()
if not run then return refusal end

local report = reports.charge(run)
reports.judge(run, report)
reports.warn(run, report)
return runs.commit(run, reports.settle(run, report))
