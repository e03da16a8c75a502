-- Admits a turn, or a new attempt at one.
local budgets = require('budgets')
local lane = require('lane')
local request = require('request')
local store = require('store')
local turns = require('turns')

local run, text = store.run, store.text

local function admitted(turn, attempt)
  local notes = turn.notes
  return {
    status = 'turn', number = turn.number, attempt = attempt.number,
    last = notes.last, advice = notes.advice, checkpoint = notes.resumes_from,
  }
end

-- The reply if this is no new attempt: a resend, or one at a turn that is ended or leased.
local function settled(turn, id)
  local attempt = turns.find_attempt(turn, id)
  if attempt then return admitted(turn, attempt) end
  if turn.winner then return turns.done(turn) end
  return turn.notes.lease and require('leases').busy(turn)
end

-- Even assigning nil makes a table grow, and most turns have no notes.
local function note(notes, name, value)
  if value or notes[name] then notes[name] = value or nil end
end

local function add_attempt(turn, id)
  local notes, attempt = turn.notes, turns.add_attempt(turn, id)
  if attempt.number == 1 then
    store.set('turns', run.turns + 1)
    if turn.number > lane.turn then lane.turn = turn.number end
    if lane.finished then lane.finished = nil end
    if lane.warnings then notes.warnings_seen = lane.warnings_fired end
    if run.paused_at_ms then require('pauses').resume_lane() end
  end
  budgets.warn(attempt.number)
  if attempt.number == 1 and lane.advice then notes.advice = require('advice').deliver() end
  note(notes, 'last', run.turns >= run.max_turns and run.shadow == 0)
  note(notes, 'resumes_from', text['checkpoint:' .. request.lane])
  note(notes, 'lease', request.lease_ms and { until_ms = store.now + request.lease_ms, serial = 0 })
  if request.reserve then require('reservations').hold(turn, attempt) end
  turns.save(turn)
  return admitted(turn, attempt)
end

-- Begins turn `number`, or else the one after the lane's highest, for the attempt named `id`.
return function(number, id)
  local turn = number and turns.load(number) or turns.new(lane.turn + 1)
  request.number = turn.number -- for the events from here on
  if text.verdict then return require('verdict').reply() end

  local reply = turn.attempts[1] and settled(turn, id)
  if reply then budgets.enforce() else budgets.admit(#turn.attempts + 1, request.reserve) end
  if text.verdict then return require('verdict').reply() end
  return reply or (request.reserve and require('reservations').busy()) or add_attempt(turn, id)
end
