-- Judges the run by a report's spending, and by the clock.
local budgets = require('budgets')
local report = require('report')
local run = require('run')

return function()
  if run.verdict then return end
  budgets.enforce()
  if report.new_tokens then budgets.require_price() end
  if report.recovered and not run.verdict and (report.turn.winner or report.attempt) == report.attempt then
    require('no_progress').reset(true)
  end
end
