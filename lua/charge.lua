-- Charges an attempt's spending in the middle of its turn.
-- In: a report. Out: ok or stopped. Events: warning, warning_cleared, terminated.
local near_a_limit = require('near_a_limit')
local report = require('report')

if report.is_resend then return end
if near_a_limit then
  require('enforcement')()
  require('budgets').warn()
end
return report.conclude()
