-- Overrides the limits of a counter's present period, or with no limits ends the override.
-- In: budget (as in a plan), limits? (by unit). Out: ok, or needs_calendars if its calendar does not reach.
local clock = require('runtime.clock')
local counters = require('records.counters')
local plans = require('records.plan')
local requests = require('runtime.request')
local writes = require('runtime.writes')

local request, now = requests.read(), clock.now()
local period = plans.period_at(request.budget, now)
if not period then return cjson.encode({ status = 'needs_calendars' }) end

local counter = counters.open(request.budget, period, now)
if request.limits then
  local override = counter.override or {}
  for unit, limit in pairs(request.limits) do
    override[unit] = limit
  end
  if override.cost and not override.cost_since_ms then override.cost_since_ms = now end
  counters.changes(counter).override = cjson.encode(override)
elseif counter.override then
  counters.changes(counter).override = false
end
if writes.any() then writes.apply() end
return cjson.encode({ status = 'ok' })
