-- What an attempt is told of its turn.

local function admitted(turn, attempt)
  local notes = turn.notes
  return {
    status = 'turn', number = turn.number, attempt = attempt,
    last = notes.last, advice = notes.advice, checkpoint = notes.resumes_from,
  }
end

local function done(turn)
  local notes = turn.notes
  return {
    status = 'done', number = turn.number, checkpoint = notes.checkpoint or notes.resumes_from,
    finished = notes.finished, handed_off = notes.handed_off or require('open_turn')(turn.number + 1).attempts ~= '',
  }
end

return { admitted = admitted, done = done }
