-- Prolongs an attempt's lease and its hold.
-- In: a report, lease_ms, hold_ms. Out: ok, stopped, done, or busy if a later attempt has the turn.
-- Events: warning, terminated.
local request = require('request')

return require('transition')(function()
  local leases, turn = require('leases'), require('report').turn
  local stopped, is_holder = leases.set(request.lease_ms, request.hold_ms)
  if stopped or is_holder then return stopped end
  if turn.winner then return require('turns').done(turn) end
  return { status = 'busy', number = turn.number, retry_after_ms = leases.remaining(turn) }
end)
