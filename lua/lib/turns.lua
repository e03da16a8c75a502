-- One small record a turn, in the field LANE:NUMBER. It is what makes every call safe to resend.
--   WINNER NEXT|ATTEMPT|ATTEMPT... NOTES
-- WINNER is the attempt that ended the turn and NEXT the turn that its `next` began, or 0.
-- An ATTEMPT is its id, the last of its calls to be answered, and what it has been charged.
-- NOTES is a JSON object of what only some turns have: advice, checkpoints, a lease.
local request = require('request')
local store = require('store')

-- Most figures are 0 or 1, and formatting is the dearest part of a record.
local function digits(number)
  return number == 1 and '1' or number and number ~= 0 and string.format('%d', number) or '0'
end

local function new(number)
  local field = request.lane .. ':' .. digits(number)
  return { number = number, field = field, attempts = {}, notes = {}, just_ended = false }
end

-- A turn with no record has no attempts.
local function load(number)
  local turn = new(number)
  local stored = redis.call('HGET', store.TURNS, turn.field)
  if not stored then return turn end
  local winner, following, attempts, notes = stored:match('^(%d+) (%d+)([^{]*)(.*)')
  turn.winner = winner ~= '0' and tonumber(winner) or nil
  turn.next = following ~= '0' and tonumber(following) or nil
  if notes ~= '' then turn.notes = cjson.decode(notes) end
  for id, answered, tokens, cost, retries, recoveries in attempts:gmatch('|(%S+) (%d+) (%d+) (%d+) (%d+) (%d+)') do
    turn.attempts[#turn.attempts + 1] = {
      number = #turn.attempts + 1, id = id, answered = answered + 0, tokens = tokens + 0,
      cost = cost + 0, retries = retries + 0, recoveries = recoveries + 0,
    }
  end
  return turn
end

local function encode(turn)
  local record = digits(turn.winner) .. ' ' .. digits(turn.next)
  for i = 1, #turn.attempts do
    local it = turn.attempts[i]
    record = record .. '|' .. it.id .. ' ' .. digits(it.answered) .. ' ' .. digits(it.tokens) .. ' '
      .. digits(it.cost) .. ' ' .. digits(it.retries) .. ' ' .. digits(it.recoveries)
  end
  if next(turn.notes) then record = record .. ' ' .. cjson.encode(turn.notes) end
  return record
end

-- A call saves at most two turns, the one that it ends and the one that it begins, as they are at its end.
local first, second

local function records()
  return { 'HSET', store.TURNS, first.field, encode(first), second and second.field, second and encode(second) }
end

local function save(turn)
  if first and first ~= turn then second = turn else first = turn end
  store.turn_records = records
end

local function find_attempt(turn, id)
  for i = 1, #turn.attempts do
    if turn.attempts[i].id == id then return turn.attempts[i] end
  end
end

local function add_attempt(turn, id)
  local attempt = {
    number = #turn.attempts + 1, id = id, answered = 0, tokens = 0, cost = 0, retries = 0, recoveries = 0,
  }
  turn.attempts[attempt.number] = attempt
  return attempt
end

-- The reply to whoever comes for a turn that has ended.
local function done(turn)
  local notes = turn.notes
  return {
    status = 'done', number = turn.number, checkpoint = notes.checkpoint or notes.resumes_from,
    finished = notes.finished,
    handed_off = notes.handed_off or redis.call('HEXISTS', store.TURNS, new(turn.number + 1).field) == 1,
  }
end

return { new = new, load = load, save = save, find_attempt = find_attempt, add_attempt = add_attempt, done = done }
