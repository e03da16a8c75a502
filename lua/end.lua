-- Ends a turn with its tool results.
-- In: a report, results, checkpoint?. Out: ok, stopped or done.
-- Events: warning, warning_cleared, terminated.
local ending = require('turns.ending')
local reports = require('turns.reports')
local results = require('rules.results')
local runs = require('records.run')

local run, refusal = runs.load()
if not run then return refusal end

local report = reports.charge(run)
if ending.claim(run, report) then results.judge(run, report.turn) end
reports.warn(run, report)
return runs.commit(run, ending.settle(run, report))
