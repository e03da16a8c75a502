-- The run's `state` hash, as a table. Reading a field gives its number, or false if it is absent or "none".
-- Assigning a number or text to a field changes it, and assigning false removes it.
local keys = require('runtime.keys')
local writes = require('runtime.writes')

-- What nearly every call needs is read at once. Any other field is read when it is first used.
local PREFETCHED = {
  'turns', 'tokens', 'cache_read_tokens', 'started_at_ms', 'paused_at_ms', 'paused_ms',
  'max_turns', 'max_tokens', 'max_cost_nanodollars', 'max_wall_time_ms', 'warn_at', 'ttl_ms', 'ledger_size',
  'sub_lane_progressed', 'news', 'held_tokens', 'has_tasks',
}

-- What those read as if they are absent. Where one can't be switched off, that is the policy's default.
-- All are written out, as Lua would rebuild the table each time it grew.
local function absent()
  return {
    turns = false, tokens = false, cache_read_tokens = false, started_at_ms = false, paused_at_ms = false,
    paused_ms = false, max_turns = 500, max_tokens = false, max_cost_nanodollars = false, max_wall_time_ms = false,
    warn_at = false, ttl_ms = 24 * 3600 * 1000, ledger_size = 256,
    sub_lane_progressed = false, news = false, held_tokens = false, has_tasks = false,
  }
end

local function fetch(stored, field)
  local text = redis.call('HGET', keys.state, field)
  local number = text and text ~= 'none' and text + 0
  stored[field] = number
  return number
end

-- The table itself holds only the call's changes. A read tries those, then the prefetched fields, then Redis.
local function load()
  local fields = PREFETCHED
  local stored = absent()
  local row = redis.call('HMGET', keys.state, unpack(fields))
  for i = 1, #row do
    local text = row[i]
    if text and text ~= 'none' then stored[fields[i]] = text + 0 end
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
