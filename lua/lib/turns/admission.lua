-- Admits a turn, or a new attempt at one.
local advice = require('rules.advice')
local budgets = require('rules.budgets')
local holds = require('turns.holds')
local leases = require('turns.leases')
local messages = require('turns.messages')
local pauses = require('rules.pauses')
local readmission = require('turns.readmission')
local refusals = require('turns.refusals')
local sharing = require('turns.sharing')
local states = require('records.state')
local turns = require('records.turns')
local verdict = require('rules.verdict')
local waiting = require('turns.waiting')

local function admitted(turn, attempt)
  local notes = turn.notes
  local reply = { status = 'turn', number = turn.number, attempt = attempt.number }
  if next(notes) then reply.last, reply.advice, reply.checkpoint = notes.last, notes.advice, notes.resumes_from end
  return reply
end

-- Returns the refusal, if the budgets have no room for a new attempt.
local function refuse_without_room(run, turn)
  local reserve = run.request.reserve
  budgets.require_room(run, reserve)
  if run.verdict then return verdict.reply(run) end
  local wait_ms = reserve and holds.wait_for_room(run, reserve)
  if wait_ms then return refusals.busy(turn, wait_ms) end
  if run.plan_text then return sharing.refuse_without_share(run, turn) end
end

local function count_turn(run, turn)
  local lane = run.lane
  states.add(run.state, 'turns', 1)
  if turn.number > lane.turn then lane.turn = turn.number end
  if lane.finished then lane.finished = nil end
  if lane.warnings then turn.notes.warnings_seen = lane.warnings_fired end
end

-- A turn that is last by its spending keeps what the previous one spent, so that later attempts are told the same.
local function note_if_last(run, turn, attempt)
  local notes, previous = turn.notes, turn.notes.previous
  if attempt.number == 1 then previous, run.lane.spent = run.lane.spent, nil end
  local reason = budgets.running_out(run, previous)
  if reason or notes.last then notes.last = reason and true or nil end
  if reason and reason ~= 'turns' then notes.previous = previous end
end

local function begin_attempt(run, turn)
  local request, lane, notes = run.request, run.lane, turn.notes
  local attempt = turns.add_attempt(turn, request.id)
  turn.changed = true
  if attempt.number == 1 then count_turn(run, turn) else notes.lease = nil end
  if run.state.paused_at_ms and (attempt.number == 1 or lane.waiting) then pauses.resume_lane(run) end
  if run.plan_text and run.state.paused_at_ms then waiting.release_others(run) end
  if lane.waiting then lane.waiting = nil end
  budgets.warn(run)
  if attempt.number == 1 and run.lane.advice then notes.advice = advice.deliver(run) end
  note_if_last(run, turn, attempt)
  if lane.task then messages.note_attempt(run, attempt) end
  if run.checkpoint then notes.resumes_from = run.checkpoint end
  if request.reserve then holds.take(run, turn, request.reserve, request.hold_ms) end
  if request.lease_ms then leases.grant(run, turn, request.lease_ms, 0) end
  return attempt
end

-- Begins turn `number`, or else the one after the lane's highest. Returns the reply, which may be a refusal.
local function admit(run, number)
  local turn = number and turns.open(run, number) or turns.create(run, run.lane.turn + 1)
  run.turn_number = turn.number
  if run.verdict or run.lane.stopped then return verdict.refusal(run) end
  if #turn.attempts > 0 then
    local refusal, resent = readmission.review(run, turn)
    if refusal or resent then return refusal or admitted(turn, resent) end
  end
  local refusal = refuse_without_room(run, turn)
  if refusal then return refusal end
  local attempt = begin_attempt(run, turn)
  return admitted(turn, attempt)
end

return { admit = admit }
