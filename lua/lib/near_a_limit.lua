-- Whether a rule in budgets.lua could apply to this call. To most none can, and they need not load them.
local clock = require('clock')
local request = require('request')
local run = require('run')

-- The margin is all that the call reports, which may not be charged yet, and one for the turn that it may begin.
local share, tokens = run.warn_at or 1, request.tokens or 0
return request.retries or request.recoveries
  or (run.turns + 1) / run.max_turns >= share
  or run.max_wall_time_ms and (clock + 1) / run.max_wall_time_ms >= share
  or run.max_tokens and (run.tokens + tokens + 1) / run.max_tokens >= share
  or run.max_cost_nanodollars and (
    (run.cost_nanodollars + (request.cost or 0) + 1) / run.max_cost_nanodollars >= share
    or tokens > (request.priced or 0)
  )
