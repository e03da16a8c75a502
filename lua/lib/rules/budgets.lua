-- A limit of N allows N, and each budget warns once as it nears its limit.
local budget_warnings = require('rules.budget_warnings')
local BUDGETS = require('records.budgets')
local verdict = require('rules.verdict')
local weights = require('records.weights')

-- Returns what is used of a budget, and its limit, which is false if it has none.
local function gauge(run, budget)
  local state = run.state
  local used = budget.counter and state[budget.counter] or run[budget.measure]
  if budget.weighted then used = weights.tokens(state, state) end
  return used or 0, state[budget.limit]
end

-- The budgets that the call has moved, and that two more turns would bring near their limit.
local function nearing(run)
  local all, state, spent = BUDGETS, run.state, run.lane.spent
  local found, near = {}, state.warn_at or 1
  for i = 1, #all do
    local budget = all[i]
    if (budget.every_turn or budget.counter and rawget(state, budget.counter)) and state[budget.limit] then
      local used, limit = gauge(run, budget)
      local ahead = 1 + 2 * (spent and spent[budget.reason] or 0)
      if (used + ahead) / limit >= near then found[#found + 1] = budget end
    end
  end
  return found
end

-- The budgets that the rules below can have anything to say about, once the call has been charged: mostly none.
local function at_stake(run)
  if run.repeated_attempt or run.request.reserve then return BUDGETS end
  if not run.budgets_at_stake then run.budgets_at_stake = nearing(run) end
  return run.budgets_at_stake
end

-- Stops a run that has gone over a limit.
local function enforce(run)
  local budgets = at_stake(run)
  for i = 1, #budgets do
    local budget = budgets[i]
    local used, limit = gauge(run, budget)
    if limit and used > limit then return verdict.stop(run, 'budget_exhausted', budget.reason) end
  end
end

-- Stops a run that has no room for an attempt, or for what it reserves. Only a first attempt takes a turn.
local function require_room(run, reserve)
  local budgets = at_stake(run)
  for i = 1, #budgets do
    local budget = budgets[i]
    local used, limit = gauge(run, budget)
    local needed = budget.every_turn and not (run.repeated_attempt and budget.reason == 'turns') and 1 or 0
    if reserve and budget.held then needed = math.max(needed, reserve[budget.reason]) end
    if limit and used + needed > limit then
      return verdict.stop(run, 'budget_exhausted', budget.reason)
    end
  end
end

-- Stops a run that has a limit in dollars, its own or a shared one, if it has been charged tokens without a price.
local function require_price(run, charged)
  if charged.unpriced and (run.state.max_cost_nanodollars or charged.needs_price) then
    verdict.stop(run, 'failed', 'unpriced')
  end
end

-- Returns the budget that makes the turn that is beginning the last, if any does. One also does if what is left would
-- not pay for two turns like the lane's previous one, so that there is time to ask for an answer.
local function running_out(run, previous)
  local budgets = at_stake(run)
  for i = 1, #budgets do
    local budget = budgets[i]
    local used, limit = gauge(run, budget)
    local needed = budget.reason == 'turns' and 1 or 2 * (previous and previous[budget.reason] or 0)
    if limit and needed > 0 and limit - used < needed then return run.state.shadow ~= 1 and budget.reason end
  end
end

local function warn(run)
  local warn_at = run.state.warn_at
  if run.verdict or not warn_at then return end
  local budgets = at_stake(run)
  for i = 1, #budgets do
    local budget = budgets[i]
    local used, limit = gauge(run, budget)
    if limit and used / limit >= warn_at then budget_warnings.raise(run, budget, used, limit) end
  end
end

return {
  gauge = gauge, at_stake = at_stake, enforce = enforce, require_room = require_room, require_price = require_price,
  running_out = running_out, warn = warn,
}
