-- Prolongs an attempt's lease and its hold.
-- In: a report, lease_ms, hold_ms. Out: ok, stopped, done, or busy if a later attempt has the turn.
-- Events: warning, warning_cleared, terminated.
local leases = require('turns.leases')
local replies = require('turns.replies')
local reports = require('turns.reports')
local runs = require('records.run')

local run, refusal = runs.load()
if not run then return refusal end

local report = reports.charge(run)
local is_renewed = leases.renew(run, report, run.request.lease_ms)
reports.judge(run, report)
reports.warn(run, report)

local turn = report.turn
local reply = reports.settle(run, report, is_renewed and run.request.hold_ms or nil)
if not (reply or leases.is_holder(turn, report.attempt)) then
  reply = turn.winner and replies.done(run, turn) or replies.busy(turn, leases.remaining(run, turn))
end
return runs.commit(run, reply)
