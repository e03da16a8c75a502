-- Whether a turn that has begun before takes another attempt.
local attempts = require('attempts')
local budgets = require('budgets')
local leases = require('leases')
local replies = require('replies')
local request = require('request')
local run = require('run')

-- Returns the refusal; or else nil, the number of the request's attempt, and whether that is new.
return function(turn)
  local resent = attempts.find(turn, request.id)
  if not (resent or turn.winner) and leases.remaining(turn) == 0 then
    turn.notes.last, turn.notes.lease = nil, nil
    return nil, attempts.latest(turn) + 1, true
  end
  budgets.enforce()
  if run.verdict then return require('verdict').reply() end
  if resent then return nil, resent end
  return turn.winner and replies.done(turn) or leases.busy(turn)
end
