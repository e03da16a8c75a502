-- Stores the task that drives a lane, in place of any that it has.
-- In: task, payload?, resend_ms?. Out: ok, with the epoch and any message to publish; stopped, lane_stopped or
-- refused.
local messages = require('turns.messages')
local runs = require('records.run')
local tasks = require('records.tasks')
local verdict = require('rules.verdict')

local run, refusal = runs.load()
if not run then return refusal end

local request, lane = run.request, run.lane
if verdict.is_over(run) then return runs.commit(run, verdict.refusal(run)) end
if run.plan_text and not request.resend_ms then
  local message = 'the run has shared budgets, and only a task with resend_after can wait for one'
  return runs.commit(run, { status = 'refused', message = message })
end
if lane.finished then return runs.commit(run, { status = 'ok', epoch = run.epoch }) end
tasks.store(run, request.task, request.payload, request.resend_ms)

local message = not lane.task.parked and messages.issue(run) or nil
return runs.commit(run, { status = 'ok', epoch = run.epoch, message = message })
