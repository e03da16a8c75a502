-- A lease keeps other attempts out of a turn until it lapses. Only the latest attempt can hold one.

local function remaining(run, turn)
  return turn.notes.lease and math.max(0, turn.notes.lease.until_ms - run.now) or 0
end

-- `serial` is that of the call that grants it, or 0 for the attempt's beginning.
local function grant(run, turn, lease_ms, serial)
  turn.notes.lease = { until_ms = run.now + lease_ms, serial = serial }
end

local function is_holder(turn, attempt)
  return not turn.winner and attempt.number == #turn.attempts
end

-- Gives the holder a lease of `lease_ms` from now, and returns whether it did.
-- Renewals run beside other calls, so they are ordered among themselves.
local function renew(run, report, lease_ms)
  local turn, serial = report.turn, run.request.serial
  local lease = turn.notes.lease
  if run.verdict or not is_holder(turn, report.attempt) or (lease and serial <= lease.serial) then return false end
  grant(run, turn, lease_ms, serial)
  report.is_resend = false
  return true
end

return { remaining = remaining, grant = grant, is_holder = is_holder, renew = renew }
