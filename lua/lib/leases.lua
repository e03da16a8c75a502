-- A lease keeps other attempts out of a turn until it lapses.
local store = require('store')

local function remaining(turn)
  return turn.notes.lease and math.max(0, turn.notes.lease.until_ms - store.now) or 0
end

local function busy(turn)
  return { status = 'busy', number = turn.number, retry_after_ms = remaining(turn) }
end

return { remaining = remaining, busy = busy }
