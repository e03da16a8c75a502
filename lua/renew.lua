-- Prolongs an attempt's lease and its hold.
-- In: a report, lease_ms, hold_ms. Out: ok, stopped, done, or busy if a later attempt has the turn.
-- Events: warning, warning_cleared, terminated.
local renewal = require('renewal')
local report = require('report')
local request = require('request')

local stopped, is_holder = renewal(request.lease_ms, request.hold_ms)
if stopped or is_holder then return stopped end
return report.turn.winner and require('replies').done(report.turn) or require('leases').busy(report.turn)
