-- A budget that nears its limit warns once, and reminds the model if the policy asks for that.
local advice = require('rules.advice')
local events = require('records.events')
local warned = require('records.warned')

local function raise(run, budget, used, limit)
  if warned.has(run, budget.reason) then return end
  local percent = math.floor(100 * used / math.max(limit, 1))
  warned.add(run, budget.reason)
  events.record(run, 'warning', budget.reason, { percent = percent })
  if run.state.remind_on_budget == 1 then
    advice.withdraw(run, 'budget', budget.reason)
    advice.queue(run, { kind = 'budget', budget = budget.reason, count = percent })
  end
end

return { raise = raise }
