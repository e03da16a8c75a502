-- Judges the run by a report's spending, and by the clock.
local budgets = require('budgets')
local report = require('report')
local request = require('request')
local run = require('run')

return function()
  if run.verdict then return end
  budgets.enforce()
  if report.new_tokens and run.max_cost_nanodollars and request.tokens > (request.priced or 0) then
    require('verdict').stop('failed', 'unpriced')
  end
  if report.recovered and not run.verdict and (report.turn.winner or report.attempt) == report.attempt then
    require('no_progress').reset(true)
  end
end
