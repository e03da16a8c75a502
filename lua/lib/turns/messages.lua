-- Decides when the lane of a task needs a message: when it is woken, and when it has been silent for too long.
local events = require('records.events')
local leases = require('turns.leases')
local sharing = require('turns.sharing')
local tasks = require('records.tasks')
local turns = require('records.turns')
local waiting = require('turns.waiting')

local LONGEST_WAIT_MS = 3600 * 1000
local LOOK_FOR_ROOM_MS = 30000

local function latest_turn(run)
  return turns.open(run, math.max(1, run.lane.turn))
end

-- The message for the lane's open turn, or else for its next one. The caller is to publish it.
local function issue(run)
  local task, turn = run.lane.task, latest_turn(run)
  task.heard_at_ms = run.now
  return {
    lane = run.request.lane, number = turn.winner and turn.number + 1 or turn.number,
    task = task.name, payload = tasks.payload(run),
  }
end

-- The lane will be silent for a reason, such as a countdown.
local function excuse(run, turn, delay_ms)
  if turn.number == run.lane.turn then run.lane.task.excused_until_ms = run.now + delay_ms end
end

local function note_attempt(run, attempt)
  local task = run.lane.task
  if task.parked then tasks.look_at(run, task.resend_ms and run.now + task.resend_ms) end
  task.heard_at_ms, task.excused_until_ms, task.resends, task.parked, task.woken = run.now, nil, nil, nil, nil
  if attempt.number == 1 then task.resumes_seen = run.state.resumes or 0 end
end

-- Leaves the lane without a message, unless it has been resumed since its turn began. Returns whether it did.
local function park(run)
  local task = run.lane.task
  if task.resumes_seen ~= (run.state.resumes or 0) then return false end
  task.parked = 'pause'
  tasks.look_at(run, nil)
  return true
end

-- Has the next sweep publish a parked lane. For a turn that is running, it cancels the pause that may end it.
local function wake(run)
  local task = run.lane.task
  if not task then return end
  task.resumes_seen = nil
  if task.parked then
    task.parked, task.woken, task.heard_at_ms = nil, true, nil
    tasks.look_at(run, run.now)
  end
end

-- The wait doubles with each message that no turn has followed, so that a backlog is not flooded.
local function due_at(run)
  local task = run.lane.task
  if not task.heard_at_ms then return run.now end
  local wait_ms = math.min(task.resend_ms * 2 ^ (task.resends or 0), math.max(task.resend_ms, LONGEST_WAIT_MS))
  local silent_from = math.max(task.heard_at_ms, task.excused_until_ms or 0)
  return math.max(silent_from + wait_ms, run.now + leases.remaining(run, latest_turn(run)))
end

local function republish(run)
  local task = run.lane.task
  local is_lost = task.heard_at_ms ~= nil
  local message = issue(run)
  if is_lost then
    task.resends, run.turn_number = (task.resends or 0) + 1, message.number
    -- The release that wrote format 1 can't read a log with a kind of event that it does not know.
    if run.format > 1 then events.record(run, 'republished', nil, { count = task.resends }) end
  end
  return message
end

-- Whether the shared budgets would now admit the turn that they last refused.
local function has_room(run)
  run.room = run.room or sharing.ask(run, { measures = true }).room or {}
  return waiting.fits(run.lane, run.room)
end

-- Returns the lane's message if it needs one and is of a task that the sweeper `can_publish`, and then when to look
-- at the lane again. That is never later than `resend_ms`, as a turn may begin and be lost in the meantime.
local function review(run, can_publish)
  local task = run.lane.task
  if not (task and task.resend_ms) or task.parked == 'pause' then return nil, nil end
  if run.lane.finished then return nil, nil end -- by a worker of a release that knows no tasks
  if task.parked then
    if not has_room(run) then return nil, run.now + math.min(task.resend_ms, LOOK_FOR_ROOM_MS) end
    wake(run)
  end
  local message = can_publish[task.name] and due_at(run) <= run.now and republish(run) or nil
  return message, math.max(run.now + 1, math.min(due_at(run), run.now + task.resend_ms))
end

return { issue = issue, excuse = excuse, note_attempt = note_attempt, park = park, wake = wake, review = review }
