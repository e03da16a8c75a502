-- Charges an attempt's spending in the middle of its turn.
-- In: a report. Out: ok or stopped. Events: warning, warning_cleared, terminated.
return require('transition')(function()
  local report = require('report')
  if report.is_resend then return end
  report.enforce()
  require('budgets').warn()
  return report.conclude()
end)
