-- A run's keys. Scripts don't roll back, so rules only stage their writes, and commit() makes them.
local request = require('request')

local STATE = KEYS[1]

-- What nearly every call needs is read at once; any other field on first use.
local lane_field, checkpoint_field = 'lane:' .. request.lane, 'checkpoint:' .. request.lane
local row = redis.call(
  'HMGET', STATE, 'epoch', 'verdict', lane_field, checkpoint_field,
  'format', 'started_at_ms', 'paused_at_ms', 'paused_ms',
  'turns', 'max_turns', 'tokens', 'max_tokens',
  'max_wall_time_ms', 'max_cost_nanodollars', 'warn_at',
  'ttl_ms', 'ledger_size', 'sub_lane_progressed', 'held_tokens'
)

local function number(position)
  return row[position] ~= 'none' and row[position] and row[position] + 0
end

-- `run` has the numbers in `state` and `text` its other fields. Absent, or "none", is false.
local text = { epoch = row[1], verdict = row[2], [lane_field] = row[3], [checkpoint_field] = row[4] }
local run = {
  format = number(5), started_at_ms = number(6), paused_at_ms = number(7), paused_ms = number(8),
  turns = number(9), max_turns = number(10), tokens = number(11), max_tokens = number(12),
  max_wall_time_ms = number(13), max_cost_nanodollars = number(14), warn_at = number(15),
  ttl_ms = number(16), ledger_size = number(17), sub_lane_progressed = number(18), held_tokens = number(19),
}
local on_first_use = { __index = function(fields, field)
  if fields == run then
    run[field] = tonumber(text[field]) or false
  else
    text[field] = redis.call('HGET', STATE, field)
  end
  return fields[field]
end }
setmetatable(text, on_first_use)
setmetatable(run, on_first_use)

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local store = {
  STATE = STATE, LEDGER = KEYS[2], TURNS = KEYS[3], EVENTS = KEYS[4], HOLDS = KEYS[5],
  run = run, text = text, now = now,
  announced = false, -- the events of this call, if it has any
  lane = false, -- the lane's record, if a rule has read it
  turn_records = false, -- gives the command that saves turns, if a rule has changed any
}
local changes, commands = {}, {}

-- The run's clock: Redis's time since the start, less pauses.
function store.elapsed()
  local elapsed = (run.paused_at_ms or now) - run.started_at_ms - run.paused_ms
  return elapsed > 0 and elapsed or 0
end

-- Sets a field of `state` to a number or a string; false removes it.
function store.set(field, value)
  if type(value) == 'number' then run[field] = value else run[field], text[field] = nil, value end
  changes[field] = value
end

-- Stages a command, given as a list, on any other key.
function store.stage(command)
  commands[#commands + 1] = command
end

function store.commit()
  if store.turn_records then store.stage(store.turn_records()) end
  if not (commands[1] or next(changes)) then return end
  local call, lane = redis.call, store.lane
  if lane and (lane.turn > 0 or lane.advice) then changes[lane_field] = cjson.encode(lane) end
  local write, length = { 'HSET', STATE, 'last_seen_ms', string.format('%d', now), 'last_worker', request.worker }, 6
  for field, value in next, changes do
    if value then
      write[length + 1], write[length + 2] = field, type(value) == 'number' and string.format('%d', value) or value
      length = length + 2
    else
      store.stage({ 'HDEL', STATE, field })
    end
  end
  local ttl = string.format('%d', run.paused_at_ms and require('pauses').ttl() or run.ttl_ms)

  -- A full Redis refuses a script only at its first write, and only if that write can grow.
  call(unpack(write))
  for i = 1, #commands do
    call(unpack(commands[i]))
  end
  for i = 1, run.held_tokens and 5 or 4 do -- only a run that has reserved has the last key
    call('PEXPIRE', KEYS[i], ttl)
  end
end

return store
