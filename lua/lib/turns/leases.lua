-- A lease keeps other attempts out of a turn until it lapses. Only the latest attempt can hold one.

local function remaining(run, turn)
  return turn.notes.lease and math.max(0, turn.notes.lease.until_ms - run.now) or 0
end

-- `serial` is that of the call that grants it, or 0 for the attempt's beginning.
local function grant(run, turn, lease_ms, serial)
  turn.notes.lease = { until_ms = run.now + lease_ms, serial = serial, copy = run.request.copy }
end

local function is_holder(turn, attempt)
  return not turn.winner and attempt.number == #turn.attempts
end

-- Gives the holder a lease of `lease_ms` from now, and returns whether it did.
-- Renewals run beside other calls, so those of one process are ordered among themselves.
local function renew(run, report, lease_ms)
  local turn, serial = report.turn, run.request.serial
  local lease = turn.notes.lease
  local is_overtaken = lease and lease.copy == run.request.copy and serial <= lease.serial
  if run.verdict or is_overtaken or not is_holder(turn, report.attempt) then return false end
  grant(run, turn, lease_ms, serial)
  report.is_resend = false
  return true
end

return { remaining = remaining, grant = grant, is_holder = is_holder, renew = renew }
