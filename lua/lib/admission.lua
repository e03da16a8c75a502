-- Admits a turn, or a new attempt at one.
local lane = require('lane')
local near_a_limit = require('near_a_limit')
local open_turn = require('open_turn')
local request = require('request')
local run = require('run')
local store = require('store')

-- Begins turn `number`, or else the one after the lane's highest.
-- Returns the refusal; or else nil, the turn and the number of the attempt.
return function(number)
  local turn, attempt = open_turn(number or lane.turn + 1, not number), 1
  request.number = turn.number -- for the events from here on
  if run.verdict then return require('verdict').reply() end
  if turn.attempts ~= '' then
    local refusal, is_new
    refusal, attempt, is_new = require('readmission')(turn)
    if not is_new then return refusal, turn, attempt end
  end

  local needs_budgets = near_a_limit or attempt > 1 or request.reserve
  if needs_budgets then
    require('budgets').admit(attempt, request.reserve)
    local refusal = run.verdict and require('verdict').reply() or request.reserve and require('reservations').busy()
    if refusal then return refusal end
  end

  local notes = turn.notes
  turn.attempts, turn.changed = turn.attempts .. '|' .. request.id, true
  if attempt == 1 then
    store.add('turns', 1)
    if turn.number > lane.turn then lane.turn = turn.number end
    if lane.finished then lane.finished = nil end
    if lane.warnings then notes.warnings_seen = lane.warnings_fired end
    if run.paused_at_ms then require('pauses').resume_lane() end
  end
  if needs_budgets then
    require('budgets').warn(attempt)
    if run.turns >= run.max_turns and run.shadow == 0 then notes.last = true end
    if request.reserve then require('reservations').hold(turn) end
  end
  if lane.advice and attempt == 1 then notes.advice = require('advice').deliver() end
  if run.checkpoint then notes.resumes_from = run.checkpoint end
  if request.lease_ms then notes.lease = { until_ms = store.now + request.lease_ms, serial = 0 } end
  return nil, turn, attempt
end
