-- Stores the task that drives a lane, unless the lane has one.
-- In: task, payload?, resend_ms?. Out: ok, with the epoch and any message to publish; stopped or lane_stopped.
local messages = require('turns.messages')
local runs = require('records.run')
local tasks = require('records.tasks')
local verdict = require('rules.verdict')

local run, refusal = runs.load()
if not run then return refusal end

local request, lane = run.request, run.lane
if verdict.is_over(run) then return runs.commit(run, verdict.refusal(run)) end
if not (lane.task or lane.finished) then tasks.add(run, request.task, request.payload, request.resend_ms) end

local message = lane.task and not lane.task.parked and messages.issue(run) or nil
return runs.commit(run, { status = 'ok', epoch = run.epoch, message = message })
