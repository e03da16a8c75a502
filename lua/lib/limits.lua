-- The rules of the budgets. A limit of N allows N, and each budget warns once as it nears its limit.
local store = require('store')

local run = store.run

-- Visits the budgets in order of precedence, until `visit` returns something.
local function each(visit, attempts)
  local retries, recoveries = run.provider_retries, run.context_recoveries
  return visit('turns', run.turns, run.max_turns)
    or visit('wall_time', store.elapsed(), run.max_wall_time_ms)
    or visit('tokens', run.tokens, run.max_tokens)
    or visit('cost', run.cost_nanodollars, run.max_cost_nanodollars)
    or retries > 0 and visit('provider_retries', retries, run.max_provider_retries)
    or recoveries > 0 and visit('context_recoveries', recoveries, run.max_context_recoveries)
    or attempts and attempts > 1 and visit('attempts', attempts, run.max_attempts)
end

local function exhaust(reason)
  if reason then require('verdict').stop('budget_exhausted', reason) end
end

local function over(reason, used, limit)
  return limit and used > limit and reason
end

-- Stops a run that has gone over a limit.
local function enforce()
  exhaust(each(over))
end

-- Stops a run that has no room for attempt number `attempt` of a turn, or for what it reserves.
local function admit(attempt, reserve)
  local needed = {
    turns = attempt == 1 and 1 or 0,
    wall_time = 1,
    tokens = reserve and math.max(1, reserve.tokens) or 1,
    cost = reserve and math.max(1, reserve.cost) or 1,
  }
  exhaust(each(function(reason, used, limit)
    return over(reason, used + (needed[reason] or 0), limit)
  end, attempt))
end

local function is_near(used, limit)
  return limit and run.warn_at and used / limit >= run.warn_at
end

local function warn(attempts)
  if store.text.verdict then return end
  each(function(reason, used, limit)
    if is_near(used, limit) then require('budget_warnings').raise(reason, used, limit) end
  end, attempts)
end

return { each = each, enforce = enforce, admit = admit, is_near = is_near, warn = warn }
