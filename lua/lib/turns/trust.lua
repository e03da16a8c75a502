-- On a cluster, a turn is admitted on trust before the shared counters are asked, which saves a third round trip.
-- That is done only where it can be taken back without a trace.
local budgets = require('rules.budgets')
local keys = require('runtime.keys')
local states = require('records.state')
local warned = require('records.warned')
local writes = require('runtime.writes')

local function would_warn(run)
  local warn_at = run.state.warn_at
  for _, budget in ipairs(warn_at and budgets.at_stake(run) or {}) do
    local used, limit = budgets.gauge(run, budget)
    if budget.reason == 'turns' then used = used + 1 end
    if limit and used / limit >= warn_at and not warned.has(run, budget.reason) then return true end
  end
end

-- Returns whether the turn may begin on trust.
local function extend(run, turn)
  local lane, request = run.lane, run.request
  if #turn.attempts > 0 or turn.number ~= lane.turn + 1 or request.reserve or request.tools then return false end
  if run.state.paused_at_ms or lane.advice or lane.finished or would_warn(run) then return false end
  lane.spent_before = lane.spent
  return true
end

-- Whether nothing shows that the caller has been given the turn's attempt.
local function is_open(run, turn)
  local attempt = turn.attempts[1]
  return #turn.attempts == 1 and not (attempt.totals or turn.winner or turn.notes.reserved or run.request.handed_out)
end

local function retract(run, turn)
  local lane = run.lane
  states.add(run.state, 'turns', -1)
  if lane.turn == turn.number then lane.turn, lane.spent = turn.number - 1, lane.spent or lane.spent_before end
  lane.advice = lane.advice or turn.notes.advice
  writes.changes(keys.turns)[turn.field] = false
end

return { extend = extend, is_open = is_open, retract = retract }
