-- Raises limits of a live run: all that are asked for, or none.
-- In: id, limits (each with its name, field and value, and how that is shown). Out: ok, stopped or refused.
-- Events: extended, warning, terminated.
local BUDGETS = require('records.budgets')
local budgets = require('rules.budgets')
local events = require('records.events')
local once = require('turns.once')
local runs = require('records.run')
local warned = require('records.warned')

-- Lets the budget whose limit is in `field` warn again, unless it is still near that limit.
local function rearm(run, field)
  for _, budget in ipairs(BUDGETS) do
    if budget.limit == field and run.state.warn_at then
      local used, limit = budgets.gauge(run, budget)
      if used / limit < run.state.warn_at then warned.remove(run, budget.reason) end
    end
  end
end

local function extend(run)
  local state, raised = run.state, {}
  for _, limit in ipairs(run.request.limits) do
    local current = state[limit.field]
    if not current or limit.value < current then
      local fault = current and ' is below the limit that the run has' or ' would limit what has no limit'
      return { status = 'refused', message = limit.name .. fault .. '; extend only raises limits' }
    end
  end
  for _, limit in ipairs(run.request.limits) do
    if limit.value > state[limit.field] then
      state[limit.field], raised[limit.name] = limit.value, limit.shown
      rearm(run, limit.field)
    end
  end
  if next(raised) then events.record(run, 'extended', nil, raised) end
end

local run, refusal = runs.load()
if not run then return refusal end
return runs.commit(run, once.apply(run, extend))
