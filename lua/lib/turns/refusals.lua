-- What an attempt is told of a turn that is not, or is no longer, its own.
local turns = require('records.turns')

local function done(run, turn)
  local notes = turn.notes
  return {
    status = 'done', number = turn.number, checkpoint = notes.checkpoint or notes.resumes_from,
    paused = run.lane.task and run.lane.task.parked == 'pause' and run.lane.turn == turn.number or nil,
    finished = notes.finished, handed_off = notes.handed_off or #turns.open(run, turn.number + 1).attempts > 0,
  }
end

local function busy(turn, retry_after_ms)
  return { status = 'busy', number = turn.number, retry_after_ms = retry_after_ms }
end

return { done = done, busy = busy }
