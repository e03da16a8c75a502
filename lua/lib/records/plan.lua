-- A run's plan is the list of its shared budgets, as the client laid them out at its start. Each has:
--   name, value?      the budget, and the run's value of its label
--   definition, key   the key of the budget's definition, and what the keys of this value's counters begin with
--   meaning           its label, period and zone
--   limits, shown     its limits by unit, as text; and as JSON, for the counter to show
--   length_ms         the length of its period; or
--   calendar          the boundaries of its next few periods; or neither, if it is a total
--   keep_ms           how long a counter outlasts its period

-- Returns the start and the end of the period that has `now` in it, or nil if the calendar does not reach it.
local function period_at(budget, now)
  local length, calendar = budget.length_ms, budget.calendar
  if length then return { starts = now - now % length, ends = now - now % length + length } end
  if not calendar then return { starts = 0 } end
  for i = 2, #calendar do
    if calendar[i - 1] <= now and now < calendar[i] then return { starts = calendar[i - 1], ends = calendar[i] } end
  end
end

local function take_calendars(run, plan)
  for _, budget in ipairs(plan) do
    budget.calendar = run.request.calendars[budget.name] or budget.calendar
  end
  run.plan_text = cjson.encode(plan)
  run.state.plan = run.plan_text
end

-- Returns the run's plan, and the present period of each budget. Lua has no time zones, so where a calendar has run
-- out, the call is put off until the client has brought a new one.
local function load(run)
  if run.plan then return run.plan, run.periods end
  local plan, periods = cjson.decode(run.plan_text), {}
  if run.request.calendars then take_calendars(run, plan) end
  for i = 1, #plan do
    periods[i] = period_at(plan[i], run.now)
    local calendar = plan[i].calendar
    -- Its last period is a spare one, for the counters' shard.
    if not periods[i] or calendar and periods[i].ends == calendar[#calendar] then
      run.instead = { status = 'needs_calendars', now_ms = run.now, plan = run.plan_text }
      plan = {}
      break
    end
  end
  run.plan, run.periods = plan, periods
  return plan, periods
end

return { period_at = period_at, load = load }
