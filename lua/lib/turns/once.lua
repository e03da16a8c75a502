-- Applies a call that belongs to no turn, once, and only to a live run.
local receipts = require('records.receipts')
local budgets = require('rules.budgets')
local verdict = require('rules.verdict')

-- Calls `change(run)`, which may refuse. Returns the refusal, if there is one.
local function apply(run, change)
  if receipts.recall(run) then return nil end
  local refusal = verdict.refusal(run) or change(run)
  if refusal then return refusal end
  budgets.enforce(run)
  if run.verdict then return verdict.reply(run) end
  budgets.warn(run)
  receipts.keep(run, 'done')
end

return { apply = apply }
