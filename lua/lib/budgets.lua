-- Budgets: what each has used, and its limit. Most calls are far from every limit, and get no further.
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

-- Require this module after any charge. The margin of one is for the turn that the call may yet begin.
local are_tight = each(function(_, used, limit)
  return limit and (used + 1) / limit >= (run.warn_at or 1)
end)

return {
  each = each,
  enforce = function()
    if are_tight then require('limits').enforce() end
  end,
  admit = function(attempt, reserve)
    if are_tight or reserve or attempt > 1 then require('limits').admit(attempt, reserve) end
  end,
  warn = function(attempt)
    if are_tight or (attempt or 1) > 1 then require('limits').warn(attempt) end
  end,
}
