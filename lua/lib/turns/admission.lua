-- Admits a turn, or a new attempt at one.
local budgets = require('rules.budgets')
local replies = require('turns.replies')
local states = require('records.state')
local turns = require('records.turns')
local verdict = require('rules.verdict')

-- Returns the refusal, if a shared budget has no room for a new attempt.
local function reply_without_share(run, turn)
  local request = run.request
  local answer = require('turns.sharing').ask_for_room(run, request.reserve, request.hold_ms, true)
  -- The end of a `next` stands, so that the counters have its spending when they answer.
  if run.question and not require('turns.trust').extend(run, turn) then return { status = 'needs_answer' } end
  return answer.spent and require('turns.waiting').begin(run, answer.spent)
    or answer.wait_ms and replies.busy(turn, answer.wait_ms)
end

-- On a cluster, a first attempt that was admitted on trust stands only once the shared counters have agreed.
local function reply_to_resend(run, turn, attempt)
  if run.plan_text and run.request.sharded and require('turns.trust').is_open(run, turn) then
    local spent = require('turns.sharing').ask_for_room(run, nil, nil, true).spent
    if spent then
      require('turns.trust').retract(run, turn)
      return require('turns.waiting').begin(run, spent)
    end
  end
  return replies.admitted(turn, attempt)
end

-- Returns the reply, if the request gets no new attempt: it is a resend, or the turn has ended or is leased.
local function reply_without_attempt(run, turn)
  if #turn.attempts == 0 then return nil end
  local resent, leased_ms = turns.find_attempt(turn, run.request.id), require('turns.leases').remaining(run, turn)
  if not (resent or turn.winner or leased_ms > 0) then return nil end
  budgets.enforce(run)
  return verdict.reply(run)
    or resent and reply_to_resend(run, turn, resent)
    or turn.winner and replies.done(run, turn)
    or replies.busy(turn, leased_ms)
end

-- Returns the refusal, if the budgets have no room for a new attempt.
local function reply_without_room(run, turn)
  local reserve = run.request.reserve
  if #turn.attempts > 0 then budgets.include_attempts(run, #turn.attempts + 1) end
  budgets.require_room(run, reserve)
  if run.verdict then return verdict.reply(run) end
  local wait_ms = reserve and require('turns.holds').wait_for_room(run, reserve)
  return wait_ms and replies.busy(turn, wait_ms) or run.plan_text and reply_without_share(run, turn)
end

local function count_turn(run, turn)
  local lane = run.lane
  states.add(run.state, 'turns', 1)
  if turn.number > lane.turn then lane.turn = turn.number end
  if lane.finished then lane.finished = nil end
  if lane.warnings then turn.notes.warnings_seen = lane.warnings_fired end
end

-- A last turn keeps what the previous one spent, so that its later attempts are told the same.
local function note_if_last(run, turn, attempt)
  local notes, previous = turn.notes, turn.notes.previous
  if attempt.number == 1 then previous, run.lane.spent = run.lane.spent, nil end
  local is_last = budgets.is_last_turn(run, previous)
  if is_last or notes.last then notes.last, notes.previous = is_last or nil, previous end
end

local function begin_attempt(run, turn)
  local request, lane, notes = run.request, run.lane, turn.notes
  local attempt = turns.add_attempt(turn, request.id)
  turn.changed = true
  if attempt.number == 1 then count_turn(run, turn) else notes.lease = nil end
  if run.state.paused_at_ms and (attempt.number == 1 or lane.waiting) then require('rules.pauses').resume_lane(run) end
  if run.plan_text and run.state.paused_at_ms then require('turns.waiting').release_others(run) end
  if lane.waiting then lane.waiting = nil end
  budgets.warn(run)
  if attempt.number == 1 and run.lane.advice then notes.advice = require('rules.advice').deliver(run) end
  note_if_last(run, turn, attempt)
  if lane.task then require('turns.messages').note_attempt(run, attempt) end
  if run.checkpoint then notes.resumes_from = run.checkpoint end
  if request.reserve then require('turns.holds').take(run, turn, request.reserve, request.hold_ms) end
  if request.lease_ms then require('turns.leases').grant(run, turn, request.lease_ms, 0) end
  return replies.admitted(turn, attempt)
end

-- Begins turn `number`, or else the one after the lane's highest. Returns the reply, which may be a refusal.
local function admit(run, number)
  local turn = number and turns.open(run, number) or turns.create(run, run.lane.turn + 1)
  run.turn_number = turn.number
  return verdict.refusal(run)
    or reply_without_attempt(run, turn)
    or reply_without_room(run, turn)
    or begin_attempt(run, turn)
end

return { admit = admit }
