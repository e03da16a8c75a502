-- The rules of the budgets. A limit of N allows N, and each budget warns once as it nears its limit.
-- An ordinary turn's calls skip them unless near_a_limit.lua says otherwise, so a new budget belongs there too.
local clock = require('clock')
local request = require('request')
local run = require('run')
local warned = require('warned')

-- Visits the budgets in order of precedence, until `visit` returns something. `attempt` is that of a turn.
local function each(visit, attempt)
  local retries, recoveries = run.provider_retries, run.context_recoveries
  return visit('turns', run.turns, run.max_turns)
    or visit('wall_time', clock, run.max_wall_time_ms)
    or visit('tokens', run.tokens, run.max_tokens)
    or run.max_cost_nanodollars and visit('cost', run.cost_nanodollars, run.max_cost_nanodollars)
    or retries > 0 and visit('provider_retries', retries, run.max_provider_retries)
    or recoveries > 0 and visit('context_recoveries', recoveries, run.max_context_recoveries)
    or attempt and attempt > 1 and visit('attempts', attempt, run.max_attempts)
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

-- Stops a run that has a limit in dollars, if the request reports tokens without a price.
local function require_price()
  if run.max_cost_nanodollars and request.tokens > (request.priced or 0) then
    require('verdict').stop('failed', 'unpriced')
  end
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

local function warn_once(reason, used, limit)
  if not is_near(used, limit) or warned.has(reason) then return end
  warned.set(reason, true)
  local percent = math.floor(100 * used / math.max(limit, 1))
  require('events').record('warning', reason, { percent = percent })
  if run.remind_on_budget == 1 then
    require('advice').withdraw('budget', reason)
    require('advice').queue({ kind = 'budget', budget = reason, count = percent })
  end
end

local function warn(attempt)
  if not run.verdict then each(warn_once, attempt) end
end

-- Lets each budget that is no longer near its limit warn again.
local function rearm()
  each(function(reason, used, limit)
    if not is_near(used, limit) and warned.has(reason) then warned.set(reason, false) end
  end)
end

return { enforce = enforce, require_price = require_price, admit = admit, warn = warn, rearm = rearm }
