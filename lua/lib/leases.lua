-- A lease keeps other attempts out of a turn until it lapses. Only the latest attempt can hold it.
local request = require('request')
local store = require('store')

local function remaining(turn)
  return turn.notes.lease and math.max(0, turn.notes.lease.until_ms - store.now) or 0
end

local function busy(turn)
  if remaining(turn) > 0 then return { status = 'busy', number = turn.number, retry_after_ms = remaining(turn) } end
end

-- Makes the reporting attempt's lease last `lease_ms` from now, and its hold `hold_ms`.
-- Returns the refusal if a verdict stands, and whether the attempt still has the turn.
local function set(lease_ms, hold_ms)
  local report = require('report')
  local turn, lease = report.turn, report.turn.notes.lease
  local is_holder = not turn.winner and report.attempt.number == #turn.attempts
  -- Renewals run beside other calls, so they are ordered among themselves.
  local is_latest = is_holder and not (lease and request.serial <= lease.serial)
  if report.is_resend and not is_latest then return nil, is_holder end

  report.enforce()
  if is_latest then turn.notes.lease = { until_ms = store.now + lease_ms, serial = request.serial } end
  require('budgets').warn()
  return report.conclude((is_latest or hold_ms == 0) and hold_ms or nil), is_holder
end

return { remaining = remaining, busy = busy, set = set }
