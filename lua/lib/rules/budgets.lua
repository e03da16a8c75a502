-- A limit of N allows N, and each budget warns once as it nears its limit.
local BUDGETS = require('records.budgets')
local verdict = require('rules.verdict')
local weights = require('records.weights')

-- Returns what is used of a budget, and its limit, which is false if it has none.
local function gauge(run, budget)
  local state = run.state
  local used = budget.weighted and weights.tokens(state, state) or budget.counter and state[budget.counter]
  return used or run[budget.measure] or 0, state[budget.limit]
end

-- Stops a run that has gone over a limit.
local function enforce(run)
  for i = 1, #run.budgets do
    local used, limit = gauge(run, run.budgets[i])
    if limit and used > limit then return verdict.stop(run, 'budget_exhausted', run.budgets[i].reason) end
  end
end

-- Brings the budget of attempts into play, as a turn is tried again.
local function include_attempts(run, number)
  run.repeated_attempt, run.budgets = number, BUDGETS
end

-- Stops a run that has no room for an attempt, or for what it reserves. Only a first attempt takes a turn.
local function require_room(run, reserve)
  for i = 1, #run.budgets do
    local budget = run.budgets[i]
    local used, limit = gauge(run, budget)
    local needed = budget.every_turn and not (run.repeated_attempt and budget.reason == 'turns') and 1 or 0
    if reserve and budget.held then needed = math.max(needed, reserve[budget.reason]) end
    if limit and used + needed > limit then return verdict.stop(run, 'budget_exhausted', budget.reason) end
  end
end

-- Stops a run that has a limit in dollars, its own or a shared one, if it has been charged tokens without a price.
local function require_price(run, charged)
  if charged.unpriced and (run.state.max_cost_nanodollars or charged.needs_price) then
    verdict.stop(run, 'failed', 'unpriced')
  end
end

-- Whether the turn that is beginning is the last that the budgets allow. It is also if what is left would not pay
-- for two like the lane's previous one, so that there is time to ask for an answer.
local function is_last_turn(run, previous)
  for i = 1, #run.budgets do
    local budget = run.budgets[i]
    local per_turn = previous and previous[budget.reason]
    local needed = budget.reason == 'turns' and 1 or per_turn and 2 * per_turn
    if needed then
      local used, limit = gauge(run, budget)
      if limit and limit - used < needed then return run.state.shadow ~= 1 end
    end
  end
end

local function warn(run)
  local warn_at = run.state.warn_at
  if run.verdict or not warn_at then return end
  for i = 1, #run.budgets do
    local budget = run.budgets[i]
    local used, limit = gauge(run, budget)
    if limit and used / limit >= warn_at then require('rules.budget_warnings').raise(run, budget, used, limit) end
  end
end

-- Lets the budget whose limit is in `field` warn again, unless it is still near that limit.
local function rearm(run, field)
  for _, budget in ipairs(BUDGETS) do
    if budget.limit == field and run.state.warn_at then
      local used, limit = gauge(run, budget)
      if used / limit < run.state.warn_at then require('records.warned').remove(run, budget.reason) end
    end
  end
end

return {
  gauge = gauge, enforce = enforce, include_attempts = include_attempts, require_room = require_room,
  require_price = require_price, is_last_turn = is_last_turn, warn = warn, rearm = rearm,
}
