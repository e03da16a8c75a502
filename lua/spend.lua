-- Charges spending that belongs to no turn. It is counted after a verdict too, as it was billed.
-- In: id, and amounts or keyed? as in a report. Out: ok, stopped or lane_stopped. Events: warning, terminated.
local receipts = require('records.receipts')
local budgets = require('rules.budgets')
local reports = require('turns.reports')
local runs = require('records.run')
local verdict = require('rules.verdict')

local run, refusal = runs.load()
if not run then return refusal end

local answer = receipts.recall(run)
-- A resend has been charged already, but must hear again which of its keys were taken.
local charged = reports.charge_excess(run, answer and run.request or {})
if not answer then
  budgets.enforce(run)
  budgets.require_price(run, charged)
  budgets.warn(run)
  answer = verdict.is_over(run) and 'stopped' or 'done'
  receipts.keep(run, answer)
end
return runs.commit(run, answer == 'stopped' and verdict.refusal(run))
