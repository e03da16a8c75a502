-- Redis's time, and the call's writes. Scripts don't roll back, so rules only stage them, for commit.lua to make.
local request = require('request')
local run = require('run')

local time = redis.call('TIME')
local microseconds = time[2] + 0
local now = time[1] * 1000 + (microseconds - microseconds % 1000) / 1000

-- Here and elsewhere, nils leave room for an ordinary turn's writes, as growing a table is dear.
local to_state = {
  'HSET', KEYS.state, 'last_seen_ms', string.format('%d', now), 'last_worker', request.worker,
  nil, nil, nil, nil, nil, nil,
}
-- That goes first: a full Redis refuses a script only at its first write, and only if that write can grow.
local commands = { to_state, nil, nil, nil }

-- Stages a command, given as a list.
local function stage(command)
  commands[#commands + 1] = command
end

-- Sets a field of `state` to a number or a string; false removes it, for the rest of the call.
local function set(field, value)
  run[field] = value
  if not value then return stage({ 'HDEL', KEYS.state, field }) end
  local length = #to_state
  if length > 1000 then -- unpack() fails at 8,000 values
    to_state, length = { 'HSET', KEYS.state }, 2
    stage(to_state)
  end
  to_state[length + 1], to_state[length + 2] = field, type(value) == 'number' and string.format('%d', value) or value
end

local function add(counter, more)
  local sum = run[counter] + more
  set(counter, sum < 2 ^ 53 and sum or 2 ^ 53) -- Lua counts exactly up to there
end

return {
  now = now, stage = stage, set = set, add = add, commands = commands,
  announced = false, -- the events of this call, if it has any
  lane = false, -- the lane's record, if a rule has read it
  save_turns = false, -- stages the turns that have changed, if a rule can have opened any
}
