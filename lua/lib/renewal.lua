-- Gives a new term to the lease of the attempt that reports. Only the latest attempt at a turn can hold one.
local attempts = require('attempts')
local budgets = require('budgets')
local enforcement = require('enforcement')
local report = require('report')
local request = require('request')
local store = require('store')

-- The lease lasts `lease_ms` from now, and the attempt's hold `hold_ms`.
-- Returns the refusal if a verdict stands, and whether the attempt still has the turn.
return function(lease_ms, hold_ms)
  local turn, lease = report.turn, report.turn.notes.lease
  local is_holder = not turn.winner and report.attempt == attempts.latest(turn)
  -- Renewals run beside other calls, so they are ordered among themselves.
  local is_latest = is_holder and not (lease and request.serial <= lease.serial)
  if report.is_resend and not is_latest then return nil, is_holder end

  enforcement()
  if is_latest then turn.notes.lease = { until_ms = store.now + lease_ms, serial = request.serial } end
  budgets.warn()
  return report.conclude((is_latest or hold_ms == 0) and hold_ms or nil), is_holder
end
