-- Ends a turn with its tool results.
-- In: a report, results, checkpoint?. Out: ok, stopped or done.
-- Events: warning, warning_cleared, terminated.
local ending = require('ending')
local near_a_limit = require('near_a_limit')
local report = require('report')
local results = require('results')

local refusal = ending(results)
if near_a_limit and not report.is_resend then require('budgets').warn() end
return refusal
