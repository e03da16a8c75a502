-- Prolongs an attempt's lease and its hold.
-- In: a report, lease_ms, hold_ms. Out: ok, stopped, lane_stopped, done, or busy if a later attempt has the turn,
-- or other holds have taken the room of one that lapsed.
-- Events: warning, warning_cleared, terminated.
local leases = require('turns.leases')
local refusals = require('turns.refusals')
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
  reply = turn.winner and refusals.done(run, turn) or refusals.busy(turn, leases.remaining(run, turn))
elseif not reply and turn.notes.lease then
  if is_renewed then turn.notes.lease.crowded_out_ms = report.crowded_out_ms end -- kept for a resend
  reply = turn.notes.lease.crowded_out_ms and refusals.busy(turn, turn.notes.lease.crowded_out_ms)
end
return runs.commit(run, reply)
