-- The fields of the run's `state`. What is absent is false, and so is a limit of "none".
-- `lane` and `checkpoint` are those of the request's lane. `format` and `ttl_ms` stay text.
-- What nearly every call needs is read at once. Any other number is read on first use, and any other text by text.lua.
local request = require('request')

local format, epoch, verdict, lane, checkpoint, sub_lane_progressed, ttl_ms, ledger_size,
  started_at_ms, paused_at_ms, paused_ms, turns, tokens, held_tokens,
  max_turns, max_wall_time_ms, max_tokens, max_cost_nanodollars, warn_at = unpack(redis.call('HMGET', KEYS.state,
    'format', 'epoch', 'verdict', 'lane:' .. request.lane, 'checkpoint:' .. request.lane, 'sub_lane_progressed',
    'ttl_ms', 'ledger_size', 'started_at_ms', 'paused_at_ms', 'paused_ms', 'turns', 'tokens', 'held_tokens',
    'max_turns', 'max_wall_time_ms', 'max_tokens', 'max_cost_nanodollars', 'warn_at'))

local fields = format ~= FORMAT and { format = format } or {
  format = format, epoch = epoch, verdict = verdict, lane = lane, checkpoint = checkpoint,
  sub_lane_progressed = sub_lane_progressed, ttl_ms = ttl_ms, ledger_size = ledger_size + 0,
  started_at_ms = started_at_ms + 0, paused_at_ms = paused_at_ms and paused_at_ms + 0, paused_ms = paused_ms + 0,
  turns = turns + 0, tokens = tokens + 0, held_tokens = held_tokens and held_tokens + 0,
  max_turns = max_turns + 0,
  max_wall_time_ms = max_wall_time_ms ~= 'none' and max_wall_time_ms + 0,
  max_tokens = max_tokens ~= 'none' and max_tokens + 0,
  max_cost_nanodollars = max_cost_nanodollars ~= 'none' and max_cost_nanodollars + 0,
  warn_at = warn_at ~= 'none' and warn_at + 0,
}

local function read_number(known, field)
  known[field] = tonumber(redis.call('HGET', KEYS.state, field)) or false
  return known[field]
end

return setmetatable(fields, { __index = read_number })
