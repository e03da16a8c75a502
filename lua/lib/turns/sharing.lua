-- A run's side of its shared budgets. On one server it reaches their counters itself. On a cluster, where the request
-- is `sharded`, it leaves entries and a question in its reply, and the client brings back the `answer`.
local events = require('records.events')
local journal = require('records.journal')
local plans = require('records.plan')
local refusals = require('turns.refusals')
local shared_budgets = require('rules.shared_budgets')
local trust = require('turns.trust')
local verdict = require('rules.verdict')
local waiting = require('turns.waiting')
local weights = require('records.weights')

local UNNAMED_MODEL = '(unnamed)'

local function record_warnings(run, warnings)
  for _, warning in ipairs(warnings) do
    local is_cost, spent, limit = warning.unit == 'cost', tonumber(warning.spent), tonumber(warning.limit)
    events.record(run, 'warning', warning.reason, {
      budget = warning.budget, value = warning.value, unit = warning.unit,
      spent = is_cost and spent / 1e9 or spent, limit = is_cost and limit / 1e9 or limit,
      percent = limit > 0 and math.floor(100 * spent / limit) or 100,
    })
  end
end

local function new_call(run)
  return { now = run.now, warn_at = tonumber(run.state.warn_at), warnings = {} }
end

local function post(run, entry)
  local plan = plans.load(run)
  if run.request.sharded then return journal.append(run, entry) end
  local call = new_call(run)
  shared_budgets.post(plan, entry, call)
  record_warnings(run, call.warnings)
end

-- The running totals cover the request's `models`, oldest first, so what is new in them is the latest of those.
local function shares_by_model(request, charged)
  local shares, tokens, cost = {}, charged.tokens or 0, charged.cost_nanodollars or 0
  local function take(model, most_tokens, most_cost)
    local share = {
      model = model or UNNAMED_MODEL, tokens = math.min(tokens, most_tokens), cost = math.min(cost, most_cost),
    }
    tokens, cost = tokens - share.tokens, cost - share.cost
    if share.tokens + share.cost > 0 then shares[#shares + 1] = share end
  end
  for _, item in ipairs(charged.keyed or {}) do
    take(item.model, item.tokens or 0, item.cost_nanodollars or 0)
  end
  for i = request.models and #request.models or 0, 1, -1 do
    local item = request.models[i]
    take(item.model, item.tokens or 0, item.cost_nanodollars or 0)
  end
  take(request.model, tokens, cost)
  return shares
end

-- Passes on what the run has just been charged.
local function charge(run, charged)
  if not (charged.tokens or charged.cost_nanodollars) then return end
  local plan, periods = plans.load(run)
  for i = 1, #plan do
    if plan[i].limits.cost then charged.needs_price = true end
  end
  -- Only the counters know of an override, and they are asked before each turn.
  if charged.unpriced then run.state.unpriced_at_ms = run.now end
  post(run, {
    periods = periods,
    spend = {
      tokens = charged.tokens or 0, weighted = weights.tokens(charged, run.state), cost = charged.cost_nanodollars or 0,
      models = shares_by_model(run.request, charged),
    },
  })
end

-- The attempt's hold, until `until_ms`. With no time, it is to be dropped.
local function hold_of(run, reserve, until_ms)
  return { id = run.request.id, tokens = reserve.tokens, cost = reserve.cost, until_ms = until_ms }
end

local function move_hold(run, reserve, until_ms)
  post(run, { hold = hold_of(run, reserve, until_ms) })
end

-- Returns the counters' answer to a question of shared_budgets.answer. On a cluster the call is put off until the
-- client has brought that; or else, if it `may_assume` that there is room, the client checks that afterwards.
local function ask(run, question, may_assume)
  local plan, periods = plans.load(run)
  question.shadow = run.state.shadow == 1 or nil
  if not run.request.sharded then
    local call = new_call(run)
    local answer = shared_budgets.answer(plan, periods, question, call)
    record_warnings(run, call.warnings)
    return answer
  end
  if run.request.answer then return run.request.answer end
  if not run.instead then
    run.question = question
    if not may_assume then run.instead = { status = 'needs_answer' } end
  end
  return {}
end

local function question_of_room(run, reserve, hold_ms)
  return { reserve = reserve, hold = hold_ms and hold_of(run, reserve, run.now + hold_ms) }
end

-- Asks for room for a hold that has lapsed.
local function ask_to_hold(run, reserve, hold_ms)
  return ask(run, question_of_room(run, reserve, hold_ms))
end

-- Asks whether a turn may begin, with a hold of its `reserve`, if it has one.
local function ask_to_begin(run, reserve, hold_ms)
  local question = question_of_room(run, reserve, hold_ms)
  question.unpriced_at_ms = run.state.unpriced_at_ms or nil
  return ask(run, question, true)
end

-- Returns the refusal, if the counters' answer is one.
local function refusal(run, turn, answer)
  if answer.needs_price then
    verdict.stop(run, 'failed', 'unpriced')
    return verdict.reply(run)
  end
  return answer.spent and waiting.begin(run, answer.spent) or answer.wait_ms and refusals.busy(turn, answer.wait_ms)
end

-- Returns the refusal, if a shared budget has no room for a new attempt.
local function refuse_without_share(run, turn)
  local answer = ask_to_begin(run, run.request.reserve, run.request.hold_ms)
  -- The end of a `next` stands, so that the counters have its spending when they answer.
  if run.question and not trust.extend(run, turn) then return { status = 'needs_answer' } end
  return refusal(run, turn, answer)
end

return {
  charge = charge, move_hold = move_hold, ask = ask, ask_to_hold = ask_to_hold, ask_to_begin = ask_to_begin,
  record_warnings = record_warnings, refusal = refusal, refuse_without_share = refuse_without_share,
}
