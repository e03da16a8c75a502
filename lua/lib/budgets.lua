-- The way in to the rules in limits.lua. Most calls are far from every limit, and get no further.
-- Require this module after any charge.
local request = require('request')
local store = require('store')

local run = store.run

-- The margin of one is for the turn that the call may yet begin.
local function is_tight(used, limit)
  return limit and (used + 1) / limit >= (run.warn_at or 1)
end

-- Retries and recoveries can reach a limit only in a call that reports some.
local are_tight = request.retries or request.recoveries
  or is_tight(run.turns, run.max_turns)
  or is_tight(store.elapsed(), run.max_wall_time_ms)
  or is_tight(run.tokens, run.max_tokens)
  or run.max_cost_nanodollars and is_tight(run.cost_nanodollars, run.max_cost_nanodollars)

return {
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
