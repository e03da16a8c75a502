-- The rules of the budgets that runs share. They know a run only by its plan, so they can run on the counters' shard.
local counters = require('records.counters')
local shared_holds = require('records.shared_holds')
local writes = require('runtime.writes')

local UNITS = { 'cost', 'tokens', 'runs' }
local LOOK_AGAIN_MS = 1000 -- most holds end long before they lapse

local function open_all(plan, periods, now)
  local all = {}
  for i = 1, #plan do
    all[i] = counters.open(plan[i], periods[i], now)
  end
  return all
end

local function describe(counter, unit)
  return {
    budget = counter.budget.name, value = counter.budget.value, unit = unit,
    spent = counter.spent[unit], limit = counters.limit(counter, unit), resets_at_ms = counter.period.ends,
  }
end

-- Each line is crossed once for a period, a unit and a limit. On a cluster its mark has the id of what crossed it,
-- so that whoever posts that again is told again.
local function cross(counter, unit, reason, call)
  local mark = table.concat({ reason, unit, counters.limit(counter, unit) }, ':')
  local crossed_by = writes.read(counter.key, mark)
  if crossed_by and (crossed_by ~= call.id or counter.changes and counter.changes[mark]) then return end
  counters.changes(counter)[mark] = call.id or '1'
  local warning = describe(counter, unit)
  warning.reason, warning.line = reason, counter.key .. ':' .. mark
  table.insert(call.warnings, warning)
end

local function warn(counter, call)
  for i = 1, #UNITS do
    local limit = counters.limit(counter, UNITS[i])
    if limit then
      local share = limit == '0' and 1 or counter.spent[UNITS[i]] / limit
      if call.warn_at and share >= call.warn_at then cross(counter, UNITS[i], 'shared_budget', call) end
      if share >= 1 then cross(counter, UNITS[i], 'shared_budget_spent', call) end
    end
  end
end

-- Applies an entry: a run's `spend` in its `periods`, or a change to a `hold`. `call` has the time, the run's
-- `warn_at`, and a list for the warnings that are due.
local function post(plan, entry, call)
  for i = 1, #plan do
    if entry.hold then
      shared_holds.put(plan[i], entry.hold)
    else
      local counter = counters.open(plan[i], entry.periods[i], call.now)
      if entry.spend then counters.add(counter, entry.spend) end
      warn(counter, call)
    end
  end
end

-- A limit of N allows N, so a turn needs at least 1 of each unit, and a start needs a run too.
-- Of several that are spent, the one that resets last says how long to wait.
local function find_spent(all, question)
  local found, resets_at_ms = nil, 0
  for _, counter in ipairs(all) do
    for i = 1, question.starts and #UNITS or #UNITS - 1 do
      local unit = UNITS[i]
      local limit = counters.limit(counter, unit)
      local needed = question.reserve and math.max(1, question.reserve[unit] or 1) or 1
      local is_spent = limit and counter.spent[unit] + needed > limit + 0
      if is_spent and (counter.period.ends or math.huge) > resets_at_ms then
        found, resets_at_ms = describe(counter, unit), counter.period.ends or math.huge
      end
    end
  end
  return found
end

-- The least that any counter has left of each unit that has a limit.
local function measure_room(all)
  local room = {}
  for _, counter in ipairs(all) do
    for _, unit in ipairs({ 'cost', 'tokens' }) do
      local limit = counters.limit(counter, unit)
      if limit then room[unit] = math.min(room[unit] or math.huge, limit - counter.spent[unit]) end
    end
  end
  return room
end

local function is_crowded_out(all, hold, now)
  for _, counter in ipairs(all) do
    shared_holds.drop_lapsed(counter.budget, now)
    for _, unit in ipairs({ 'cost', 'tokens' }) do
      local limit = hold[unit] > 0 and counters.limit(counter, unit)
      if limit and counter.spent[unit] + shared_holds.held(counter.budget, unit) + hold[unit] > tonumber(limit) then
        return true
      end
    end
  end
end

-- Whether an override that limits the cost stood when the run last spent unpriced tokens.
local function needs_price(all, question)
  if question.shadow or not question.unpriced_at_ms then return false end
  for _, counter in ipairs(all) do
    local since_ms = counter.override and counter.override.cost_since_ms
    if since_ms and since_ms <= question.unpriced_at_ms then return true end
  end
end

local function find_conflict(plan)
  for _, budget in ipairs(plan) do
    local meaning = redis.call('HGET', budget.definition, 'meaning')
    if meaning and meaning ~= budget.meaning then return { budget = budget.name, meaning = meaning } end
  end
end

-- Answers whether a run may start, or a turn begin, with the `conflict`, the budget that is `spent`, that a limit
-- `needs_price`, or how long to wait for other holds. If it may, the run is counted or the hold taken. In `shadow`
-- mode it always may, and so may a resend that finds its hold.
-- A question that only `measures` is told the `room`.
local function answer(plan, periods, question, call)
  local conflict = question.starts and find_conflict(plan)
  if conflict then return { conflict = conflict } end
  if #plan == 0 then return {} end -- the call has been put off for want of a calendar
  local all = open_all(plan, periods, call.now)
  if question.measures then return { room = measure_room(all) } end
  if question.hold and shared_holds.is_live(plan[1], question.hold, call.now) then return {} end
  local spent = not question.shadow and find_spent(all, question)
  if spent then return { spent = spent } end
  if needs_price(all, question) then return { needs_price = true } end
  if question.hold then
    if is_crowded_out(all, question.hold, call.now) and not question.shadow then return { wait_ms = LOOK_AGAIN_MS } end
    post(plan, { hold = question.hold }, call)
  elseif question.starts then
    for _, counter in ipairs(all) do
      counters.add_run(counter)
      warn(counter, call)
    end
  end
  return {}
end

return { post = post, answer = answer }
