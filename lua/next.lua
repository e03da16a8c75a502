-- Ends a turn, and begins the lane's next one.
-- In: a report, results, checkpoint?, next_id, numbered?. Out: turn, stopped, done or busy.
-- Events: those of end and begin.
local request = require('request')

return require('transition')(function()
  local turn = require('report').turn
  local reply = require('ending')(require('results'))
    or require('admission')(request.numbered and turn.number + 1 or turn.next, request.next_id)
  if reply.status ~= 'turn' then
    require('budgets').warn()
  elseif not turn.next then
    turn.next = reply.number
    require('turns').save(turn)
  end
  return reply
end)
