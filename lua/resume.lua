-- Ends the pause of a lane, or of them all, and wakes those that are parked.
-- In: id, publishes? (the caller will, so no sweep need).
-- Out: ok, with the epoch if the run has tasks, and any message to publish; stopped or lane_stopped.
-- Events: resumed, warning, terminated.
local messages = require('turns.messages')
local once = require('turns.once')
local pauses = require('rules.pauses')
local runs = require('records.run')
local states = require('records.state')

local function resume_lane(run)
  messages.wake(run)
  pauses.resume_lane(run)
end

local function resume_all(run)
  if run.state.has_tasks then
    states.add(run.state, 'resumes', 1)
    for name in pairs(pauses.waiting_lanes(run)) do
      runs.in_lane(run, name, messages.wake)
    end
  end
  pauses.resume(run)
end

local run, refusal = runs.load()
if not run then return refusal end

refusal = once.apply(run, run.named_lane and resume_lane or resume_all)
if refusal or not run.state.has_tasks then return runs.commit(run, refusal) end

local is_woken = run.lane.task and run.lane.task.woken
local message = run.request.publishes and is_woken and messages.issue(run) or nil
return runs.commit(run, { status = 'ok', epoch = run.epoch, message = message })
