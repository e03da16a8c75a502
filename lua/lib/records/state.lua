-- The run's `state` hash, as a table. Reading a field gives its number, or false if it is absent or "none".
-- Assigning a number or text to a field changes it, and assigning false removes it.
local keys = require('runtime.keys')
local writes = require('runtime.writes')

-- What an absent field reads as, where it can't be switched off. These are the policy's defaults.
local DEFAULTS = { max_turns = 500, ledger_size = 256, ttl_ms = 24 * 3600 * 1000 }

-- What nearly every call needs is read at once. Any other field is read when it is first used.
local PREFETCHED = {
  'started_at_ms', 'paused_at_ms', 'paused_ms', 'ttl_ms', 'warn_at', 'ledger_size', 'sub_lane_progressed',
  'held_tokens', 'has_tasks', 'news',
  'turns', 'tokens', 'cache_read_tokens', 'max_turns', 'max_wall_time_ms', 'max_tokens', 'max_cost_nanodollars',
}

local function fetch(stored, field)
  stored[field] = tonumber(redis.call('HGET', keys.state, field)) or false
  return stored[field]
end

-- The table itself holds only the call's changes. A read tries those, then the prefetched fields, then Redis.
local function load()
  local stored, row = {}, redis.call('HMGET', keys.state, unpack(PREFETCHED))
  for i = 1, #row do
    local field, text = PREFETCHED[i], row[i]
    stored[field] = text and text ~= 'none' and text + 0 or DEFAULTS[field] or false
  end
  return setmetatable({}, { __index = setmetatable(stored, { __index = fetch }) })
end

-- Reads a field that holds text. It is false if it is absent.
local function text(state, field)
  local changed = rawget(state, field)
  if changed == nil then return redis.call('HGET', keys.state, field) end
  return writes.as_text(changed)
end

local function add(state, counter, amount)
  state[counter] = (state[counter] or 0) + amount
end

return { load = load, text = text, add = add }
