-- Redis's clock, in milliseconds. No worker's clock decides anything.

local function now()
  local seconds, microseconds = unpack(redis.call('TIME'))
  return seconds * 1000 + math.floor(microseconds / 1000)
end

-- A run's own clock: the time since its start, less pauses.
local function elapsed(state, now_ms)
  local until_ms = state.paused_at_ms or now_ms
  return math.max(0, until_ms - (state.started_at_ms or until_ms) - (state.paused_ms or 0))
end

return { now = now, elapsed = elapsed }
