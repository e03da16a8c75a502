-- One small record a turn, in the field LANE:NUMBER of `turns`. It is what makes every call safe to resend.
--   WINNER NEXT|ATTEMPT|ATTEMPT... NOTES
-- WINNER is the attempt that ended the turn, and NEXT the turn that its `next` began; 0 stands for none.
-- An ATTEMPT is an id, followed by its totals once it has reported.
-- NOTES is a JSON object of what only some turns have, such as advice, checkpoints and a lease.
local keys = require('runtime.keys')
local writes = require('runtime.writes')

local function add_attempt(turn, id)
  local attempt = { id = id, number = #turn.attempts + 1, totals = false }
  turn.attempts[attempt.number] = attempt
  return attempt
end

local function find_attempt(turn, id)
  for i = 1, #turn.attempts do
    if turn.attempts[i].id == id then return turn.attempts[i] end
  end
end

local function decode(turn, record)
  local winner, following, attempts, notes = record:match('^(%d+) (%d+)([^{]*)(.*)')
  if notes ~= '' then turn.notes, attempts = cjson.decode(notes), attempts:gsub(' $', '') end
  turn.winner = winner ~= '0' and winner + 0
  turn.next = following ~= '0' and following + 0
  for id, totals in attempts:gmatch('|([^| ]+) ?([^|]*)') do
    add_attempt(turn, id).totals = totals ~= '' and totals
  end
end

local function encode(turn)
  local record = (turn.winner or turn.next) and string.format('%d %d', turn.winner or 0, turn.next or 0) or '0 0'
  for i = 1, #turn.attempts do
    local attempt = turn.attempts[i]
    record = record .. '|' .. attempt.id .. (attempt.totals and ' ' or '') .. (attempt.totals or '')
  end
  return next(turn.notes) and record .. ' ' .. cjson.encode(turn.notes) or record
end

-- A turn of the request's lane that has no record yet. It is saved if it is marked as `changed`.
local function create(run, number)
  local turn = {
    number = number, field = run.request.lane .. string.format(':%d', number),
    attempts = {}, winner = false, next = false, notes = {}, changed = false,
  }
  run.turns[#run.turns + 1] = turn
  return turn
end

-- The same for a turn that may have a record. One that has not begun has no attempts.
local function open(run, number)
  local turn = create(run, number)
  local record = redis.call('HGET', keys.turns, turn.field)
  if record then decode(turn, record) end
  return turn
end

local function save(run)
  for i = 1, #run.turns do
    local turn = run.turns[i]
    if turn.changed then
      local record = encode(turn)
      writes.changes(keys.turns)[turn.field] = record
    end
  end
end

return { create = create, open = open, save = save, add_attempt = add_attempt, find_attempt = find_attempt }
