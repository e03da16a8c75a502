-- Records that the task for the turn after an ended one has been published.
-- In: lane, number. Out: ok, stopped or refused. Events: terminated.
local near_a_limit = require('near_a_limit')
local open_turn = require('open_turn')
local request = require('request')
local run = require('run')

local turn = open_turn(request.number)
if turn.notes.handed_off then return end
if near_a_limit then require('budgets').enforce() end
if run.verdict then return require('verdict').reply() end
if turn.attempts ~= '' and not turn.winner then
  return { status = 'refused', message = 'only a turn that has ended can be handed off' }
elseif turn.winner then
  turn.notes.handed_off, turn.changed = true, true
end
