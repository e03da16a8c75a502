-- Charges spending that belongs to no turn. It is counted after a verdict too, as it was billed.
-- In: id, the amount for each budget's counter, priced?. Out: ok or stopped. Events: warning, terminated.
local answers = require('records.answers')
local budgets = require('rules.budgets')
local runs = require('records.run')
local states = require('records.state')
local verdict = require('rules.verdict')

local run, refusal = runs.load()
if not run then return refusal end

local answer = answers.recall(run)
if not answer then
  for _, budget in ipairs(run.budgets) do
    if run.request[budget.counter] then states.add(run.state, budget.counter, run.request[budget.counter]) end
  end
  budgets.enforce(run)
  if not run.verdict then budgets.require_price(run) end
  budgets.warn(run)
  answer = run.verdict and 'stopped' or 'done'
  answers.keep(run, answer)
end
return runs.commit(run, answer == 'stopped' and verdict.reply(run))
