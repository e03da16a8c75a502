-- Ends a turn with its tool results.
-- In: a report, results, checkpoint?. Out: ok, stopped or done.
-- Events: warning, warning_cleared, terminated.
return require('transition')(function()
  local refusal = require('ending')(require('results'))
  if not require('report').is_resend then require('budgets').warn() end
  return refusal
end)
