-- Records that the task for the turn after an ended one has been published.
-- In: lane, number. Out: ok, stopped or refused. Events: terminated.
local request = require('request')
local store = require('store')

return require('transition')(function()
  local turns = require('turns')
  local turn = turns.load(request.number)
  if turn.notes.handed_off then return end
  require('budgets').enforce()
  if store.text.verdict then return require('verdict').reply() end
  if turn.attempts[1] and not turn.winner then
    return { status = 'refused', message = 'only a turn that has ended can be handed off' }
  elseif turn.winner then
    turn.notes.handed_off = true
    turns.save(turn)
  end
end)
