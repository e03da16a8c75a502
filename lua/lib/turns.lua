-- One small record a turn, in the field LANE:NUMBER. It is what makes every call safe to resend.
--   WINNER NEXT|ATTEMPT|ATTEMPT... NOTES
-- WINNER is the attempt that ended the turn and NEXT the turn that its `next` began, or 0.
-- An ATTEMPT is its id, the last of its calls to be answered, and what it has been charged.
-- NOTES is a JSON object of what only some turns have: advice, checkpoints, a lease.
local request = require('request')
local store = require('store')

local function field(number)
  return request.lane .. string.format(':%d', number)
end

local function new(number)
  return { number = number, attempts = {}, notes = {} }
end

local function load(number)
  local stored = redis.call('HGET', store.TURNS, field(number))
  if not stored then return nil end
  local winner, following, attempts, notes = stored:match('^(%d+) (%d+)([^{]*)(.*)')
  local turn = new(number)
  turn.winner = winner ~= '0' and tonumber(winner) or nil
  turn.next = following ~= '0' and tonumber(following) or nil
  if notes ~= '' then turn.notes = cjson.decode(notes) end
  for id, answered, tokens, cost, retries, recoveries in attempts:gmatch('|(%S+) (%d+) (%d+) (%d+) (%d+) (%d+)') do
    turn.attempts[#turn.attempts + 1] = {
      number = #turn.attempts + 1, id = id, answered = tonumber(answered), tokens = tonumber(tokens),
      cost = tonumber(cost), retries = tonumber(retries), recoveries = tonumber(recoveries),
    }
  end
  return turn
end

local function save(turn)
  local record = string.format('%d %d', turn.winner or 0, turn.next or 0)
  for _, it in ipairs(turn.attempts) do
    record = record
      .. string.format('|%s %d %d %d %d %d', it.id, it.answered, it.tokens, it.cost, it.retries, it.recoveries)
  end
  if next(turn.notes) then record = record .. ' ' .. cjson.encode(turn.notes) end
  store.put(store.TURNS, field(turn.number), record)
end

local function find_attempt(turn, id)
  for _, attempt in ipairs(turn.attempts) do
    if attempt.id == id then return attempt end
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
    handed_off = notes.handed_off or redis.call('HEXISTS', store.TURNS, field(turn.number + 1)) == 1,
  }
end

return { new = new, load = load, save = save, find_attempt = find_attempt, add_attempt = add_attempt, done = done }
