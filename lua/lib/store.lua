-- A run's keys. Scripts don't roll back, so rules only stage their writes, and commit() makes them.
local request = require('request')

local STATE = KEYS[1]
local BATCH = 1000 -- unpack() fails at 8,000 values

-- What nearly every call needs is read at once; any other field on first use.
local NUMBERS = {
  'format', 'started_at_ms', 'paused_at_ms', 'paused_ms', 'warn_at', 'ttl_ms', 'ledger_size',
  'turns', 'max_turns', 'max_wall_time_ms', 'tokens', 'max_tokens',
  'cost_nanodollars', 'max_cost_nanodollars', 'provider_retries', 'context_recoveries', 'sub_lane_progressed',
}
local lane_field, checkpoint_field = 'lane:' .. request.lane, 'checkpoint:' .. request.lane
local row = redis.call('HMGET', STATE, 'epoch', 'verdict', lane_field, checkpoint_field, unpack(NUMBERS))

-- `run` has the numbers in `state` and `text` its other fields. Absent, or "none", is false.
local text = { epoch = row[1], verdict = row[2], [lane_field] = row[3], [checkpoint_field] = row[4] }
local run = {}
for i = 1, #NUMBERS do
  run[NUMBERS[i]] = tonumber(row[4 + i]) or false
end
setmetatable(text, { __index = function(_, field)
  text[field] = redis.call('HGET', STATE, field)
  return text[field]
end })
setmetatable(run, { __index = function(_, field)
  run[field] = tonumber(text[field]) or false
  return run[field]
end })

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local changes, positions, commands, batches = {}, {}, {}, {}

local function set(field, value)
  if type(value) == 'number' then
    run[field] = value
    value = string.format('%d', value)
  else
    run[field], text[field] = nil, value
  end
  local position = positions[field] or #changes + 1
  positions[field], changes[position] = position, field
  changes[position + 1] = value
end

local function stage(...)
  commands[#commands + 1] = { ... }
end

local function unset(field)
  run[field], text[field] = false, false
  stage('HDEL', STATE, field)
end

-- Stages one field of a hash other than `state`.
local function put(key, field, value)
  local batch = batches[key]
  if batch and #batch < BATCH then
    local count = #batch
    batch[count + 1], batch[count + 2] = field, value
  else
    stage('HSET', key, field, value)
    batches[key] = commands[#commands]
  end
end

local store

local function commit()
  if #changes + #commands == 0 then return end
  if store.before_commit then store.before_commit() end
  local ttl = run.paused_at_ms and require('pauses').ttl() or run.ttl_ms
  -- A full Redis refuses a script only at its first write, and only if that write can grow.
  redis.call('HSET', STATE, 'last_seen_ms', string.format('%d', now), 'last_worker', request.worker, unpack(changes))
  for i = 1, #commands do
    redis.call(unpack(commands[i]))
  end
  ttl = string.format('%d', ttl)
  for i = 1, #KEYS do
    redis.call('PEXPIRE', KEYS[i], ttl)
  end
end

-- The run's clock: Redis's time since the start, less pauses.
local function elapsed()
  return math.max(0, (run.paused_at_ms or now) - run.started_at_ms - run.paused_ms)
end

store = {
  STATE = STATE, LEDGER = KEYS[2], TURNS = KEYS[3], EVENTS = KEYS[4], HOLDS = KEYS[5],
  run = run, text = text, now = now, elapsed = elapsed,
  set = set, unset = unset, put = put, stage = stage, commit = commit,
  announced = false, -- the events of this call, if it has any
}
return store
