-- Forgives a lane's turns without progress, as a person has changed its direction.
-- In: id, new_context?. Out: ok, stopped or lane_stopped. Events: steered, warning_cleared, warning, terminated.
local events = require('records.events')
local no_progress = require('rules.no_progress')
local nothing_new = require('rules.nothing_new')
local once = require('turns.once')
local repeats = require('rules.repeats')
local root_cause = require('rules.root_cause')
local runs = require('records.run')

local function steer(run)
  events.record(run, 'steered')
  no_progress.reset(run, run.request.new_context)
  nothing_new.reset(run)
  if run.request.new_context then -- another agent, which made none of the last one's calls
    repeats.forget(run)
    run.lane.outputs, run.lane.same_result = nil, nil
    root_cause.clear(run)
  end
end

local run, refusal = runs.load()
if not run then return refusal end
return runs.commit(run, once.apply(run, steer))
